/* Who may call the API: judged by a request's head alone. */
#pragma once

#include "server/api/call.h"

/* Whether the request comes from no web page, or from one whose origin is allowed. */
bool access_allows_origin(const struct api_settings *settings, const struct http_request *request);
/* Lets the page of an allowed origin read the response. */
void access_add_cors_headers(const struct api_settings *settings,
                             const struct http_request *request, struct call *call);

/* Whether the request has a valid key, or the server asks for none. */
bool access_has_key(const struct api_settings *settings, const struct http_request *request);
/* A browser's question before a call, which never carries a key. */
bool access_is_preflight(const struct http_request *request);
