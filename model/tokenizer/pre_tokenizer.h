/* Cuts text into words, which BPE never merges across. */
#pragma once

#include <jansson.h>

#include "model/tokenizer/metaspace.h"
#include "model/tokenizer/pattern.h"

enum { SPLITS_MAX = 16 };

enum split_behavior {
    SPLIT_AROUND_MATCHES,
    SPLIT_KEEPING_ONLY_MATCHES,
    SPLIT_BEFORE_MATCHES,
    SPLIT_AFTER_MATCHES,
};

struct split {
    pcre2_code *pattern;
    bool is_literal;
    enum split_behavior behavior;
};

/* Each split cuts up the pieces of the one before. */
struct pre_tokenizer {
    struct metaspace metaspace; /* comes before the splits, if it has a mark */
    struct split splits[SPLITS_MAX];
    size_t split_count;
    bool is_byte_level;
};

/* Reads any chain of Split and Digits, which may start with Metaspace and end in ByteLevel. Free it
 * even on failure. */
MUST_USE bool pre_tokenizer_load(struct pre_tokenizer *pre_tokenizer, const json_t *component,
                                 struct error *error);
void pre_tokenizer_free(struct pre_tokenizer *pre_tokenizer);

typedef void word_consumer(void *context, struct text word);

/* Passes on the words of `text`, which must be valid UTF-8, in order. None is empty. `is_first`
 * says that the text starts the whole input. */
MUST_USE bool pre_tokenizer_split(const struct pre_tokenizer *pre_tokenizer, struct text text,
                                  bool is_first, word_consumer *consume, void *context,
                                  struct error *error);
