#include "server/options.h"

#include "server/option_table.h"
#include "server/vllm_flags.h"

enum { BUFFERED_PER_LARGEST = 4 }; /* how many of the largest bodies or replies fit by default */

static bool add_key(void *keys, const char *key, struct error *error)
{
    return api_keys_add(keys, key, error);
}

static const struct command SERVE = {
    .name = "serve",
    .specs = OPTION_SPECS,
    .takes_operand = true,
    .variable_prefix = "SLUICE_",
    .key_variable = "VLLM_API_KEY",
    .add_key = add_key,
    .foreign_flags = VLLM_FLAGS,
    .foreign_names_offset = offsetof(struct options, vllm_flags),
};

static bool derive_the_rest(struct options *options, struct error *error)
{
    if (!options->model) return FAIL(error, "name a model: sluice serve MODEL");
    options->engine.dummy_weights = strcmp(options->load_format, "dummy") == 0;
    options->engine.int8_weights = strcmp(options->quantization, "int8") == 0;
    options->engine.no_prefix_caching = !options->enable_prefix_caching;
    options->engine.fp8_cache = strncmp(options->kv_cache_dtype, "fp8", strlen("fp8")) == 0;
    options->api.ignores_model_defaults = strcmp(options->generation_config, "vllm") == 0;
    struct name_list *names = &options->api.model_names;
    if (names->count == 0) names->names[names->count++] = text_of(options->model);

    struct http_limits *http = &options->http;
    uint64_t *max_reply_bytes = &options->api.limits.max_reply_bytes;
    if (http->max_buffered_bytes == 0)
        http->max_buffered_bytes =
            BUFFERED_PER_LARGEST * MAX(http->max_body_bytes, *max_reply_bytes);
    /* What could never fit is refused for its size, and not told to try again. */
    http->max_body_bytes = MIN(http->max_body_bytes, http->max_buffered_bytes);
    *max_reply_bytes = MIN(*max_reply_bytes, http->max_buffered_bytes);
    return true;
}

bool options_parse(struct options *options, char *const *arguments, char *const *environment,
                   struct error *error)
{
    *options = (struct options){0};
    options->api.seed = NO_SEED;
    return command_parse(&SERVE, options, arguments, environment, error) &&
           derive_the_rest(options, error);
}

void options_hide_keys(char **arguments)
{
    command_hide_keys(&SERVE, arguments);
}

void options_print_help(FILE *file)
{
    fputs("Usage: sluice serve MODEL [OPTION]...\n"
          "       sluice bench [OPTION]...\n"
          "       sluice health [OPTION]...\n"
          "       sluice --help | --version\n\n"
          "Serves MODEL, a folder or a Hugging Face name, over an OpenAI-compatible API.\n\n",
          file);
    command_print_options(&SERVE, file);
    fputs("\nEach option is also read from a variable: SLUICE_MAX_MODEL_LEN for --max-model-len.\n"
          "Counts and sizes take a suffix: 1k is 1000 and 1K is 1024; likewise m, g and t.\n"
          "vLLM's other common flags are accepted if they would change nothing, or else refused.\n",
          file);
}
