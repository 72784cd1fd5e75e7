/* A set of tokens as bits: token t is bit t % MASK_WORD_BITS of word t / MASK_WORD_BITS. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

enum { MASK_WORD_BITS = 32 };

static inline uint32_t token_mask_words(uint32_t vocab_size)
{
    return DIVIDE_UP(vocab_size, MASK_WORD_BITS);
}

SHARED_INLINE bool mask_has(const uint32_t *mask, uint32_t token)
{
    return mask[token / MASK_WORD_BITS] >> token % MASK_WORD_BITS & 1;
}

static inline void mask_add(uint32_t *mask, uint32_t token)
{
    mask[token / MASK_WORD_BITS] |= 1u << token % MASK_WORD_BITS;
}

static inline void mask_remove(uint32_t *mask, uint32_t token)
{
    mask[token / MASK_WORD_BITS] &= ~(1u << token % MASK_WORD_BITS);
}
