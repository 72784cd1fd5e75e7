/* The tiny model as the API sees it, loaded once for a group of tests. Its engine never starts. */
#pragma once

#include <stdlib.h>

#include "server/api/completions.h"
#include "server/options.h"
#include "tests/support/testing.h"

enum {
    TINY_BEGIN = 304,
    TINY_END = 305,
    TINY_END_OF_TURN = 306,
    TINY_PADDING_ROW = 314,
    TINY_CONTEXT = 64,
    RANDOM_SEED = 77,
};

struct tiny_model {
    struct options options;
    struct served_model model;
};

static inline int tiny_model_load(void **state)
{
    static struct tiny_model tiny;
    char *arguments[] = {"tests/fixtures/tiny-llama", "--device=cpu", "--max-model-len=64", NULL};
    struct error error;
    if (!options_parse(&tiny.options, arguments, (char *[]){NULL}, &error)) return -1;
    tiny.options.engine.folder = tiny.options.model;
    *state = &tiny.model;
    return served_model_load(&tiny.model, &tiny.options.engine, &tiny.options.api, &error) ? 0 : -1;
}

static inline int tiny_model_free(void **state)
{
    served_model_free(*state);
    return 0;
}

/* `request` is the caller's to free. */
static inline bool read_completion(const struct served_model *model, const char *json,
                                   struct request *request, struct refusal *refusal)
{
    *request = (struct request){0};
    json_t *body;
    if (!fields_parse(text_of(json), &body, refusal)) return false;
    bool ok = completions_read(request, body, model, RANDOM_SEED, refusal);
    json_decref(body);
    return ok;
}

static inline struct request accepted(const struct served_model *model, const char *json)
{
    struct request request;
    struct refusal refusal;
    if (read_completion(model, json, &request, &refusal)) return request;
    fail_msg("%s: %s", json, refusal.error.message);
    abort(); /* cmocka does not declare that fail_msg() never returns */
}
