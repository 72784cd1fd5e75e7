/* GET requests to the hub, tried again with growing pauses when the fault may pass. The token goes
 * only to the scheme, host and port that were asked, never to where they redirect. */
#pragma once

#include <curl/curl.h>

#include "base/buffer.h"
#include "base/progress.h"
#include "model/hub/settings.h"

struct http {
    CURL *curl;
    char fault[CURL_ERROR_SIZE];
    long status;       /* of the last reply; 0 if there was none */
    bool has_answered; /* until the hub has, a failure to reach it is final */
};

/* `http` must not move afterwards. Close it even on failure. */
MUST_USE bool http_open(struct http *http, const struct hub_settings *settings,
                        struct error *error);
void http_close(struct http *http);

/* A header of the last reply, or "". It lasts until the next call on `http`. */
const char *http_header(const struct http *http, const char *name);

/* Replaces the content of `body` with a reply of modest size. */
MUST_USE bool http_get(struct http *http, const char *url, struct buffer *body,
                       struct error *error);

struct download {
    int file;
    uint64_t size;
    uint64_t stored;   /* the file holds this many of the first bytes */
    bool is_corrupted; /* the reply turned out not to be the file, after some was written */
    struct progress *progress;
};

/* Fetches the rest of a file, and fails unless it has exactly the size that was given. */
MUST_USE bool http_download(struct http *http, const char *url, struct download *download,
                            struct error *error);
