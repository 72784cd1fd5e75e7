#include "server/api/served_model.h"

#include <limits.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "model/json_file.h"
#include "server/api/sampling_fields.h"

struct tokenizer_job {
    const char *folder;
    struct tokenizer *tokenizer;
    struct error error;
};

static bool find_file(const char *folder, const char *name, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX && access(path, F_OK) == 0;
}

static void *load_tokenizer(void *argument)
{
    struct tokenizer_job *job = argument;
    job->tokenizer = tokenizer_load(job->folder, &job->error);
    return NULL;
}

/* A large vocabulary takes as long to read as a small model's weights, so the two load together. */
static bool load_engine_and_tokenizer(struct served_model *model,
                                      const struct engine_options *options, struct error *error)
{
    struct tokenizer_job job = {.folder = options->folder};
    pthread_t thread;
    int code = pthread_create(&thread, NULL, load_tokenizer, &job);
    if (code != 0) return FAIL(error, "cannot start a thread: %s", strerror(code));
    model->engine = engine_load(options, error);
    pthread_join(thread, NULL);
    model->tokenizer = job.tokenizer;
    if (!model->engine) return false;
    char path[PATH_MAX];
    if (options->dummy_weights && !find_file(options->folder, "tokenizer.json", path)) return true;
    if (!model->tokenizer) *error = job.error;
    return model->tokenizer != NULL;
}

/* As in vLLM, `do_sample` is not read: only a temperature of 0 makes requests greedy. */
static bool read_request_defaults(struct served_model *model, const char *folder,
                                  struct error *error)
{
    model->sampling = (struct sampling){.temperature = 1, .top_p = 1, .repetition_penalty = 1};
    char path[PATH_MAX];
    if (model->settings->ignores_model_defaults ||
        !find_file(folder, "generation_config.json", path))
        return true;
    json_t *config = json_file_read(path, error);
    if (!config) return false;
    struct refusal refusal;
    bool ok = read_sampling(config, &model->sampling, &refusal) &&
              field_count(config, "max_new_tokens", 1, UINT32_MAX, &model->max_tokens, &refusal);
    json_decref(config);
    return ok || FAIL(error, "%s: %s", path, refusal.error.message);
}

static void add_end_token(struct served_model *model, uint32_t id)
{
    if (id < model->info->vocab_size) buffer_append(&model->end_tokens, &id, sizeof id);
}

static void collect_named_end_tokens(struct served_model *model)
{
    uint32_t id;
    if (tokenizer_eos(model->tokenizer, &id)) add_end_token(model, id);
    for (const char *const *name = model->info->stop_names; *name; name++)
        if (tokenizer_find_token(model->tokenizer, text_of(*name), &id)) add_end_token(model, id);
}

static bool collect_end_tokens(struct served_model *model, struct error *error)
{
    const struct engine_info *info = model->info;
    buffer_append(&model->end_tokens, info->eos_tokens, info->eos_count * sizeof(uint32_t));
    if (model->tokenizer) collect_named_end_tokens(model);
    return !model->end_tokens.failed || FAIL_NO_MEMORY(error);
}

bool served_model_load(struct served_model *model, const struct engine_options *options,
                       const struct api_settings *settings, struct error *error)
{
    model->settings = settings;
    model->load_time = time(NULL);
    if (!read_request_defaults(model, options->folder, error) ||
        !load_engine_and_tokenizer(model, options, error))
        return false;
    model->info = engine_info(model->engine);
    model->max_tokens = MIN(model->max_tokens, model->info->max_model_len);
    return collect_end_tokens(model, error);
}

void served_model_free(struct served_model *model)
{
    if (model->engine) engine_free(model->engine);
    if (model->tokenizer) tokenizer_free(model->tokenizer);
    buffer_free(&model->end_tokens);
}

struct text served_model_token_bytes(const struct served_model *model, uint32_t id)
{
    return model->tokenizer ? tokenizer_bytes(model->tokenizer, id) : text_of("");
}

bool served_model_is_special(const struct served_model *model, uint32_t id)
{
    return model->tokenizer && tokenizer_is_special(model->tokenizer, id);
}
