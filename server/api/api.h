/* The HTTP API: decides which requests are let in, and where they go. On the loop's thread. */
#pragma once

#include "server/api/job.h"

struct api {
    const struct api_settings *settings;
    const struct served_model *model; /* NULL until api_open() */
    struct jobs jobs;
    struct replies replies;
    const char *refusing; /* why every request gets 503, or NULL */
    uint64_t random_key, random_count, seed_count;
    uint64_t dropped_log_lines;
};

/* It refuses requests until api_open(), and needs no freeing once it is idle. */
MUST_USE bool api_init(struct api *api, uv_loop_t *loop, const struct api_settings *settings,
                       struct error *error);
struct http_handler api_handler(struct api *api);
void api_open(struct api *api, const struct served_model *model);

void api_take_engine_events(struct api *api);

/* `reason` is a string literal. */
void api_refuse_new_requests(struct api *api, const char *reason);
/* Ends them with the reason for which new ones are refused. */
void api_end_running_requests(struct api *api);
/* No worker and no sequence is busy for it. */
bool api_is_idle(const struct api *api);
