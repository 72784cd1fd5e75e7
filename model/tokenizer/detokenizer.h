/* Turns ids into valid UTF-8 one at a time, with the result that the tokenizers package gives for
 * all of them at once. */
#pragma once

#include "base/utf8.h"
#include "model/tokenizer/tokenizer.h"

/* Fallback bytes in a row. If they are not UTF-8 as a whole, every one of them becomes U+FFFD. */
struct byte_run {
    size_t length;
    size_t text_bytes, text_characters; /* what it has written so far */
    uint8_t pending[4];                 /* the start of a character; stays full after a fault */
    uint8_t pending_count;
};

struct detokenizer {
    const struct tokenizer *tokenizer;
    bool is_at_first_token, strips_space;
    struct utf8_decoder utf8;
    struct byte_run run;
    size_t characters;   /* written so far */
    size_t token_offset; /* the characters before the last token */
};

/* A decoder may drop the space at the start of a text, but not from ids that continue one. With no
 * tokenizer, every id is empty. */
struct detokenizer detokenizer_start(const struct tokenizer *tokenizer, bool continues_text);

/* Both write at the end of `out`, and return the offset of the first byte that they wrote. That is
 * before the old end if they rewrote the unsettled bytes, which must still be there. */
size_t detokenizer_next(struct detokenizer *detokenizer, uint32_t id, struct buffer *out);
size_t detokenizer_finish(struct detokenizer *detokenizer, struct buffer *out);

/* How many bytes at the end of the text a later call may rewrite. */
static inline size_t detokenizer_unsettled_bytes(const struct detokenizer *detokenizer)
{
    return detokenizer->run.text_bytes;
}
