/* A lexicon of awkward tokens, and ways to ask a grammar about a reply. Token N is byte N, up to
 * 255. In schemas and documents that are passed here, ' stands for ". */
#pragma once

#include "base/token_mask.h"
#include "model/grammar/matcher.h"
#include "tests/support/errors.h"

enum {
    RIG_RANDOM_TOKENS = 700,
    TOKEN_THINK_END = 256 + RIG_RANDOM_TOKENS, /* "</think>", added but not special */
    TOKEN_SPECIAL,                             /* "<|special|>" */
    TOKEN_END,
    TOKEN_WITHOUT_BYTES,
    RIG_VOCAB_SIZE,
    RIG_MASK_WORDS = DIVIDE_UP(RIG_VOCAB_SIZE, MASK_WORD_BITS),
};

struct rig {
    struct tokenizer *tokenizer;
    struct lexicon *lexicon;
};

/* For a group of tests, whose `*state` is then the rig. */
int rig_setup(void **state);
int rig_teardown(void **state);

/* A reply that is one JSON value. NULL if the schema is refused. */
struct grammar *rig_try_schema(const struct rig *rig, const char *schema, struct error *error);
struct grammar *rig_schema(const struct rig *rig, const char *schema);
void rig_add_json(struct grammar_builder *builder, uint32_t from, const char *schema, uint32_t to);
/* Allows the reply to end at `end`. */
struct grammar *rig_finish(struct grammar_builder *builder, uint32_t end);

bool rig_allows(struct matcher *matcher, uint32_t token);
/* Advances byte by byte, for as long as that is allowed. Returns whether it got through. */
bool rig_feed(struct matcher *matcher, const char *text);
/* Whether the text is a whole reply. */
bool rig_accepts(struct grammar *grammar, const char *text);
