/* The letters, which are the tokens that merging starts from: one for each byte in a byte-level
 * file, and otherwise one for each character. */
#pragma once

#include <limits.h>

#include "model/tokenizer/vocabulary.h"

/* An id that the file lacks is NO_TOKEN. */
struct alphabet {
    const struct vocabulary *vocabulary;
    uint32_t byte_ids[UCHAR_MAX + 1];     /* of the tokens whose key is one byte */
    uint32_t fallback_ids[UCHAR_MAX + 1]; /* for the bytes of a character that has no token */
    uint32_t unknown_id;                  /* for a character that lacks those too */
    bool fuses_unknown;                   /* several in a row make one token */
};

/* Reads the options of `model`, and borrows `vocabulary`. */
MUST_USE bool alphabet_load(struct alphabet *alphabet, const json_t *model,
                            const struct vocabulary *vocabulary, struct error *error);

/* Writes at most one letter for each byte of `word`, and returns their count. What cannot be
 * spelled at all is left out. With `avoids_control`, a control token does not count as a letter. */
uint32_t alphabet_spell(const struct alphabet *alphabet, struct text word, bool avoids_control,
                        uint32_t *letters);
