/* The fixtures and their expected results come from tools/make_tokenizer_fixtures.py. */
#pragma once

#include "model/json_file.h"
#include "model/path.h"
#include "model/tokenizer/tokenizer.h"
#include "tests/support/testing.h"

#define FIXTURES "tests/model/tokenizer/fixtures/"

/* The first ones add no space to a text. */
enum { LOSSLESS_PIPELINE_COUNT = 9 };

static const char *const PIPELINES[] = {
    FIXTURES "gpt2",
    FIXTURES "smollm2",
    FIXTURES "llama3",
    FIXTURES "qwen",
    FIXTURES "gpt-oss",
    FIXTURES "chained",
    FIXTURES "unusual",
    FIXTURES "nemo",
    FIXTURES "gemma",
    FIXTURES "llama2",
    FIXTURES "llama2-normalized",
    FIXTURES "mistral",
    FIXTURES "metaspace-always",
    FIXTURES "metaspace-first",
    FIXTURES "metaspace-never",
};

static inline struct tokenizer *load(const char *folder)
{
    struct error error;
    struct tokenizer *tokenizer = tokenizer_load(folder, &error);
    if (!tokenizer) fail_msg("%s", error.message);
    return tokenizer;
}

static inline json_t *read_expected(const char *folder)
{
    struct error error;
    char path[PATH_MAX];
    assert_true(path_join(path, folder, "expected.json", &error));
    return json_file_read(path, &error);
}

static inline struct buffer encode(const struct tokenizer *tokenizer, struct text text,
                                   bool add_special)
{
    struct buffer ids = {0};
    struct error error;
    if (!tokenizer_encode(tokenizer, text, add_special, &ids, &error))
        fail_msg("%s", error.message);
    return ids;
}
