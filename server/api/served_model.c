#include "server/api/served_model.h"

#include <limits.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "model/json_file.h"
#include "model/path.h"
#include "server/api/sampling_fields.h"

struct tokenizer_job {
    const char *folder, *template;
    struct tokenizer *tokenizer;
    struct chat_format *chat_format;
    struct error error;
};

static bool has_tokenizer_file(const char *folder)
{
    char path[PATH_MAX];
    return path_join(path, folder, "tokenizer.json", &(struct error){0}) && access(path, F_OK) == 0;
}

static void *load_tokenizer(void *argument)
{
    struct tokenizer_job *job = argument;
    job->tokenizer = tokenizer_load(job->folder, &job->error);
    if (job->tokenizer)
        job->chat_format =
            chat_format_load(job->folder, job->template, job->tokenizer, &job->error);
    return NULL;
}

/* A large vocabulary takes as long to read as a small model's weights, so the two load together. */
static bool load_engine_and_tokenizer(struct served_model *model,
                                      const struct engine_options *options, struct error *error)
{
    struct tokenizer_job job = {options->folder, .template = model->settings->chat_template};
    pthread_t thread;
    int code = pthread_create(&thread, NULL, load_tokenizer, &job);
    if (code != 0) return FAIL(error, "cannot start a thread: %s", strerror(code));
    model->engine = engine_load(options, error);
    pthread_join(thread, NULL);
    model->tokenizer = job.tokenizer;
    model->chat_format = job.chat_format;
    if (!model->engine) return false;
    if (options->dummy_weights && !has_tokenizer_file(options->folder)) return true;
    if (!model->chat_format) *error = job.error;
    return model->chat_format != NULL;
}

/* As in vLLM, `do_sample` is not read: only a temperature of 0 makes requests greedy. */
static bool read_request_defaults(struct served_model *model, const char *folder,
                                  struct error *error)
{
    model->sampling = (struct sampling){.temperature = 1, .top_p = 1, .repetition_penalty = 1};
    if (model->settings->ignores_model_defaults) return true;
    char path[PATH_MAX];
    json_t *config;
    if (!json_file_read_if_there(folder, "generation_config.json", path, &config, error))
        return false;
    if (!config) return true;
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

static bool read_template_variables(struct served_model *model, struct error *error)
{
    const char *json = model->settings->template_variables;
    if (json) model->template_variables = json_loads(json, 0, NULL);
    return !json || json_is_object(model->template_variables) ||
           FAIL(error, "--default-chat-template-kwargs must be a JSON object");
}

static bool prepare_for_replies(struct served_model *model, struct error *error)
{
    model->reply_form =
        reply_form_of(model->tokenizer, chat_format_source(model->chat_format, true));
    model->lexicon = lexicon_create(model->tokenizer, model->info->vocab_size,
                                    (const uint32_t *)model->end_tokens.data,
                                    model->end_tokens.length / sizeof(uint32_t), error);
    return model->lexicon != NULL;
}

bool served_model_load(struct served_model *model, const struct engine_options *options,
                       const struct api_settings *settings, struct error *error)
{
    model->settings = settings;
    model->load_time = time(NULL);
    if (!read_template_variables(model, error) ||
        !read_request_defaults(model, options->folder, error) ||
        !load_engine_and_tokenizer(model, options, error))
        return false;
    model->info = engine_info(model->engine);
    model->max_tokens = MIN(model->max_tokens, model->info->max_model_len);
    return collect_end_tokens(model, error) &&
           (!model->tokenizer || prepare_for_replies(model, error));
}

void served_model_free(struct served_model *model)
{
    if (model->engine) engine_free(model->engine);
    if (model->lexicon) lexicon_free(model->lexicon);
    if (model->chat_format) chat_format_free(model->chat_format);
    json_decref(model->template_variables);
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
