/* A server to send requests to: its addresses, and the heads of those requests. */
#pragma once

#include <netdb.h>

#include "client/options.h"

struct target {
    struct addrinfo *addresses;
    struct buffer authority; /* HOST or HOST:PORT, as a C string */
    struct buffer root;      /* the URL's path, with no final slash */
    struct buffer headers;
};

/* Finds the mistakes in `url`, the endpoint and the headers that need no look-up. */
MUST_USE bool target_check(struct text url, const struct bench_options *options,
                           struct error *error);

/* Checks `url` and resolves its host. Call target_close() whatever the result. */
MUST_USE bool target_open(struct target *target, struct text url,
                          const struct bench_options *options, struct error *error);
void target_close(struct target *target);

/* Appends a whole request: a POST of the JSON in `body`, or a GET if that is empty. */
void target_write_request(const struct target *target, const char *path, struct text body,
                          struct buffer *out);
