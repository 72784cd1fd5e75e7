/* What the device remembers of each sequence from one step to the next. */
#pragma once

#include "kernels/cuda/step_input.h"

/* A token count is 0 for a token not seen, and holds the times in the reply in these units. */
enum { COUNT_IN_REPLY = 2 };

struct slots {
    struct block_tables tables;
    uint32_t *last_sampled; /* [slot] */
    uint32_t *token_counts; /* [slot, vocab_size] */
    uint32_t vocab_size;
};

SHARED_INLINE uint32_t *slot_token_counts(const struct slots *slots, uint32_t slot)
{
    return slots->token_counts + (size_t)slot * slots->vocab_size;
}
