/* Tokens in groups, by what they can be inside a JSON string. Most are plain characters, and fall
 * in a slice: the first whose alphabet holds them. A string that takes any n characters of an
 * alphabet takes that slice's tokens of up to n characters, with no need to look at each. */
#pragma once

#include "base/token_mask.h"
#include "model/grammar/char_dfa.h"
#include "model/grammar/grammar.h"
#include "model/grammar/token_trie.h"

enum {
    SLICE_COUNT = 7,
    GROUP_STRING_SYNTAX = SLICE_COUNT, /* plain up to a quote or backslash, or plain and long */
    GROUP_OTHER,                       /* never comes between two characters of a string */
    GROUP_COUNT,
    LONGEST_SLICED = 64, /* in characters */
};

struct alphabet_ranges {
    uint32_t count;
    struct range ranges[10];
};

extern const struct alphabet_ranges slice_alphabets[SLICE_COUNT];

struct lexicon {
    const struct tokenizer *tokenizer;
    uint32_t vocab_size, mask_words;
    uint32_t longest_token_bytes; /* in the tries */
    struct token_trie tries[GROUP_COUNT];
    uint32_t node_count;                    /* of all the tries */
    uint32_t longest_in_slice[SLICE_COUNT]; /* in characters */
    uint32_t *end_tokens;
    uint32_t end_token_count;

    /* Masks, which all lie in the first one's allocation. */
    uint32_t *textual; /* the tokens in the tries */
    uint32_t *opaque;  /* the others, but for the end tokens: only prose and markers take them */
    uint32_t *slices[SLICE_COUNT];
    uint32_t *no_longer_than[LONGEST_SLICED + 1]; /* the sliced tokens, by characters begun */
};

static inline size_t lexicon_mask_bytes(const struct lexicon *lexicon)
{
    return lexicon->mask_words * sizeof(uint32_t);
}

static inline void mask_add_all(uint32_t *restrict mask, const uint32_t *restrict more,
                                uint32_t words)
{
    for (uint32_t i = 0; i < words; i++)
        mask[i] |= more[i];
}
