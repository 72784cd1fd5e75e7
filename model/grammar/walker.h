/* Finds the tokens of a trie that some items allow. Each set of items that it meets becomes a state
 * of a deterministic automaton, so that most bytes cost one look-up. */
#pragma once

#include "model/grammar/stepper.h"
#include "model/grammar/token_trie.h"

/* Zeroed but for `stepper`, it is ready. */
struct walker {
    struct stepper *stepper;
    struct interner states; /* arrays of items */
    struct buffer moves;    /* uint16_t [states][256] */
    uint16_t path[LONGEST_TOKEN_BYTES + 1];
};

/* Sets where the walks start. */
void walker_start(struct walker *walker, struct item_list from);
/* May leave out the tokens of up to `known_length` characters. */
void walker_add_tokens(struct walker *walker, const struct token_trie *trie, uint32_t known_length,
                       uint32_t *mask);
/* Needed when the stepper's stacks are renumbered. */
void walker_forget(struct walker *walker);
void walker_free(struct walker *walker);
