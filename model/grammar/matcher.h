/* Follows one reply through a grammar, and says which tokens may come next. A matcher is for one
 * thread at a time. It shares nothing that changes, and its caches are bounded. */
#pragma once

#include "model/grammar/grammar.h"

struct matcher;

/* Holds a reference to the grammar. NULL if memory ran out. */
struct matcher *matcher_create(struct grammar *grammar);
void matcher_free(struct matcher *matcher);

enum mask_result {
    MASK_WRITTEN,
    /* No token can go on: the vocabulary cannot spell what must follow, or following the grammar
     * takes more work or memory than one reply may have. */
    MASK_STUCK,
};

/* Writes the set of allowed tokens, as base/token_mask.h lays it out. It depends only on the
 * grammar and the tokens so far. */
MUST_USE enum mask_result matcher_mask(struct matcher *matcher, uint32_t *mask);

/* `token` must be allowed. A failure shows in the next mask. */
void matcher_advance(struct matcher *matcher, uint32_t token);

/* The work that it has done since the last call, in the steps of model/grammar/work.h. */
uint64_t matcher_collect_steps(struct matcher *matcher);
