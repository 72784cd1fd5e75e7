/* What the operator decides about the API. */
#pragma once

#include <stdint.h>

#include "base/name_list.h"
#include "server/api/api_keys.h"

#define NO_SEED UINT32_MAX

struct request_limits {
    uint32_t max_queued;  /* requests, waiting or running */
    uint32_t max_choices; /* prompts times `n` */
    uint32_t max_stops, max_logprobs;
    uint64_t max_reply_bytes; /* of a reply that is not streamed */
};

struct api_settings {
    struct name_list model_names; /* not empty; replies carry the first */
    struct name_list allowed_origins;
    struct api_keys keys; /* if empty, none is needed */
    struct request_limits limits;
    uint32_t seed;                  /* of the seeds of requests that have none, or NO_SEED */
    bool ignores_model_defaults;    /* those for requests in generation_config.json */
    const char *chat_template;      /* NULL for the model's own, or a file's path, or Jinja */
    const char *template_variables; /* NULL, or unparsed JSON: defaults of chat_template_kwargs */
};
