/* The linker sends the scheduler's calls of model/grammar/matcher.h here. A mask is a digest of all
 * the tokens that its matcher was given, so a token that is missed or repeated shows in the reply.
 */
#pragma once

#include "model/grammar/matcher.h"
#include "tests/scheduler/fake_device.h"

/* A matcher is a copy of this. */
struct grammar {
    uint64_t digest;
    uint32_t tokens_until_stuck;
    uint32_t steps_per_mask;
};

/* Some masks allow a single token. */
enum mask_result fake_grammar_mask(const struct grammar *grammar, uint32_t mask[FAKE_MASK_WORDS]);
void fake_grammar_advance(struct grammar *grammar, uint32_t token);
