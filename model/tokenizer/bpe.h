/* Byte-pair encoding of one word: the pair of lowest rank merges first, the leftmost on a tie. */
#pragma once

#include "model/tokenizer/alphabet.h"

struct bpe {
    const struct vocabulary *vocabulary;
    struct alphabet alphabet;
    struct pair_map ranks; /* by the ids of two neighbours */
    uint32_t *merged_ids;  /* by rank */
    size_t merge_count;
    bool merges_to_control; /* rare, so that avoiding control tokens is mostly free */
    bool ignore_merges;     /* a word that is in the vocabulary stays whole */
};

/* Memory that one thread reuses from word to word; a zeroed one is ready. */
struct bpe_scratch {
    struct buffer letters, symbols, tree, starts;
};

/* Reads the merges and options of `model`, and borrows `vocabulary`. Free it even on failure. */
MUST_USE bool bpe_load(struct bpe *bpe, const json_t *model, const struct vocabulary *vocabulary,
                       struct error *error);
/* To be called whenever the vocabulary has new control tokens. */
void bpe_note_control_tokens(struct bpe *bpe);
void bpe_free(struct bpe *bpe);

/* Appends ids, or sets `ids->failed`. With `avoids_control`, no control token is made from the
 * bytes that spell it. */
void bpe_encode(const struct bpe *bpe, struct text word, bool avoids_control,
                struct bpe_scratch *scratch, struct buffer *ids);
void bpe_scratch_free(struct bpe_scratch *scratch);
