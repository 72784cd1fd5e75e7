#include "model/settings.h"

#include <string.h>
#include <strings.h>

#include "model/config_value.h"

static bool refuse_model_type(const char *type, struct error *error)
{
    char known[sizeof error->message] = "";
    for (const struct family *family = FAMILIES; family->model_type; family++) {
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s%s", length ? ", " : "",
                 family->model_type);
    }
    return FAIL(error, "model_type \"%s\" is not supported (only %s)", type, known);
}

static bool check_text_config(const json_t *file, const char *wanted, struct error *error)
{
    const json_t *text = field(file, "text_config");
    if (text && !json_is_object(text)) return FAIL(error, "text_config must be an object");
    const char *type = wanted;
    if (!config_string(text, "model_type", &type, error)) return false;
    return strcmp(type, wanted) == 0 ||
           FAIL(error, "model_type \"%s\" is not supported in text_config (only %s)", type, wanted);
}

bool settings_find_family(const json_t *file, const struct family **family, struct error *error)
{
    const char *type = NULL;
    if (!config_string(file, "model_type", &type, error)) return false;
    if (!type) return FAIL(error, "model_type is missing");
    const struct family *found = FAMILIES;
    while (found->model_type && strcmp(found->model_type, type) != 0)
        found++;
    if (!found->model_type) return refuse_model_type(type, error);
    *family = found;

    /* Early checkpoints spell it LLaMA. */
    const char *name = json_string_value(json_array_get(field(file, "architectures"), 0));
    if (name && strcasecmp(name, found->architecture) != 0)
        return FAIL(error, "architecture \"%s\" is not supported (only %s)", name,
                    found->architecture);
    return !found->text_model_type || check_text_config(file, found->text_model_type, error);
}

static bool add_all(json_t *settings, const char *text)
{
    return !text || json_object_update_new(settings, json_loads(text, 0, NULL)) == 0;
}

/* For any other key, null is the same as leaving it out. */
static bool null_has_meaning(const char *key)
{
    static const char *const keys[] = {
        "num_key_value_heads",    "head_dim",     "sliding_window",
        "attn_logit_softcapping", "eos_token_id", "final_logit_softcapping",
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0) return true;
    return false;
}

static void take_given_values(json_t *settings, const json_t *object)
{
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *key = json_object_iter_key(at);
        json_t *given = json_object_get(object, key);
        if (given && (!json_is_null(given) || null_has_meaning(key)))
            json_object_iter_set(settings, at, given);
    }
}

/* Only these keys of a multimodal model's top level are about its text. */
static bool take_outer_values(json_t *settings, const json_t *file)
{
    static const char *const keys[] = {"tie_word_embeddings", "eos_token_id",
                                       "quantization_config"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *given = field(file, keys[i]);
        if (given && json_object_set(settings, keys[i], given) != 0) return false;
    }
    return true;
}

json_t *settings_create(const json_t *file, const struct family *family, struct error *error)
{
    json_t *settings = json_loads(COMMON_DEFAULTS, 0, NULL);
    if (settings && add_all(settings, family->defaults)) {
        take_given_values(settings, family->text_model_type ? field(file, "text_config") : file);
        if (take_outer_values(settings, file) && add_all(settings, family->fixed)) return settings;
    }
    json_decref(settings);
    (void)FAIL_NO_MEMORY(error);
    return NULL;
}
