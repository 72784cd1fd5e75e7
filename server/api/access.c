#include "server/api/access.h"

#include <strings.h>

/* The entry of --allowed-origins that would let `origin` in. */
static struct text entry_for(const struct api_settings *settings, const char *origin)
{
    return text_of(name_list_has(&settings->allowed_origins, text_of("*")) ? "*" : origin);
}

/* sluice serves no pages, so every origin is foreign, even one that equals the Host: that is how a
 * page looks whose name was rebound to this address. Refusing, and not merely leaving out the CORS
 * headers, keeps a web page from running the model through its visitor's browser. */
bool access_allows_origin(const struct api_settings *settings, const struct http_request *request)
{
    const char *origin = http_request_header(request, "Origin");
    return !origin || name_list_has(&settings->allowed_origins, entry_for(settings, origin));
}

void access_add_cors_headers(const struct api_settings *settings,
                             const struct http_request *request, struct call *call)
{
    const char *origin = http_request_header(request, "Origin");
    if (!origin) return;
    call_add_header(call, "Access-Control-Allow-Origin", entry_for(settings, origin));
    call_add_header(call, "Access-Control-Expose-Headers", text_of("X-Request-Id, Retry-After"));
    call_add_header(call, "Vary", text_of("Origin"));
}

static const char *bearer_token(const struct http_request *request)
{
    static const char SCHEME[] = "Bearer ";
    const char *value = http_request_header(request, "Authorization");
    return value && strncasecmp(value, SCHEME, strlen(SCHEME)) == 0 ? value + strlen(SCHEME) : NULL;
}

bool access_has_key(const struct api_settings *settings, const struct http_request *request)
{
    return settings->keys.count == 0 || api_keys_accept(&settings->keys, bearer_token(request)) ||
           api_keys_accept(&settings->keys, http_request_header(request, "X-Api-Key"));
}

bool access_is_preflight(const struct http_request *request)
{
    return strcmp(request->method, "OPTIONS") == 0 && http_request_header(request, "Origin");
}
