/* The options of `sluice serve`. One table drives parsing, the environment, defaults and help. */
#pragma once

#include <stdio.h>

#include "scheduler/engine.h"
#include "server/api/settings.h"
#include "server/http/http.h"

#define DEFAULT_HOST "127.0.0.1"
#define DEFAULT_PORT "8000"

/* Strings are borrowed from the arguments and the environment. */
struct options {
    const char *model, *revision, *download_dir, *load_format, *quantization, *generation_config;
    const char *kv_cache_dtype, *host;
    uint32_t port;
    uint64_t step_timeout_ms, shutdown_timeout_ms;
    bool enable_prefix_caching;
    struct name_list vllm_flags;  /* those given that change nothing here */
    struct engine_options engine; /* all but `folder` */
    struct http_limits http;
    struct api_settings api;
};

/* Each option comes from `arguments`, else from its SLUICE_* variable in `environment`, else from
 * its default. Both lists end with NULL. */
MUST_USE bool options_parse(struct options *options, char *const *arguments,
                            char *const *environment, struct error *error);

/* Overwrites the API keys in `arguments`, which other users of the machine can list. */
void options_hide_keys(char **arguments);

void options_print_help(FILE *file);
