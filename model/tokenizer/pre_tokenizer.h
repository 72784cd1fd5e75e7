/* Cuts text into words, which BPE never merges across. */
#pragma once

#include <jansson.h>

#include "model/tokenizer/pattern.h"

enum { SPLITS_MAX = 16 };

struct split {
    pcre2_code *pattern;
    bool keeps_gaps; /* the text between matches is kept too */
};

/* Each split cuts up the pieces of the one before. */
struct pre_tokenizer {
    struct split splits[SPLITS_MAX];
    size_t split_count;
    bool is_byte_level;
};

/* Reads any chain of Split and Digits that ends in ByteLevel. Free it even on failure. */
MUST_USE bool pre_tokenizer_load(struct pre_tokenizer *pre_tokenizer, const json_t *component,
                                 struct error *error);
void pre_tokenizer_free(struct pre_tokenizer *pre_tokenizer);

typedef void word_consumer(void *context, struct text word);

/* Passes on the words of `text`, which must be valid UTF-8, in order. None is empty. */
MUST_USE bool pre_tokenizer_split(const struct pre_tokenizer *pre_tokenizer, struct text text,
                                  word_consumer *consume, void *context, struct error *error);
