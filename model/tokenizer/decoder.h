/* How a file spells its tokens, which is one of two styles. Byte-level files spell each byte as a
 * printable character. The others spell text as itself, but a space as a mark such as "▁" and a
 * lone byte as "<0x0A>". */
#pragma once

#include "model/tokenizer/literal.h"

struct decoder {
    bool is_byte_level;
    struct replacement unmark;
    bool first_token_drops_marks; /* where other tokens have spaces */
    bool has_byte_fallback;
    bool strips_space; /* one, from the start of the whole text */
};

/* Reads ByteLevel, or else a chain of Replace or Metaspace, ByteFallback, Fuse and Strip in that
 * order, of which any may be left out. `decoder` starts zeroed. */
MUST_USE bool decoder_load(struct decoder *decoder, const json_t *component, struct error *error);

/* Appends the bytes that BPE sees in place of the token's spelling. Returns false, and appends the
 * spelling as it is, if a byte-level token holds a character that spells no byte. */
bool decoder_unspell(const struct decoder *decoder, struct text spelling, struct buffer *out);

/* Appends the bytes that the token stands for in a text. Returns whether it is a fallback byte. */
bool decoder_decode(const struct decoder *decoder, struct text spelling, struct buffer *out);
