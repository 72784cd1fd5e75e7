/* BPE as a tokenizer.json describes it. Once loaded, any number of threads may use it. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/marked_text.h"

struct tokenizer;

/* Reads FOLDER/tokenizer.json. A component that is not supported is an error that names it. */
struct tokenizer *tokenizer_load(const char *folder, struct error *error);
void tokenizer_free(struct tokenizer *tokenizer);

/* If `id` is an added token, tokenizer_encode_marked() treats it as special from now on. Nothing
 * else changes. No other thread may be using the tokenizer. */
void tokenizer_reserve_if_added(struct tokenizer *tokenizer, uint32_t id);

/* One more than the highest id. A model may have more embedding rows than this, or fewer. */
uint32_t tokenizer_size(const struct tokenizer *tokenizer);

/* Appends the ids of `text` to `ids`, as uint32_t. `add_special_tokens` applies the file's
 * post-processor, which may add a BOS. Fails on invalid UTF-8 and when memory runs out. */
MUST_USE bool tokenizer_encode(const struct tokenizer *tokenizer, struct text text,
                               bool add_special_tokens, struct buffer *ids, struct error *error);

/* Like tokenizer_encode() without the post-processor, but a special token comes out only where none
 * of its bytes is quoted. Elsewhere its spelling is plain text. */
MUST_USE bool tokenizer_encode_marked(const struct tokenizer *tokenizer,
                                      const struct marked_text *marked, struct buffer *ids,
                                      struct error *error);

/* For the ids that tokenizer_encode() gave, writes where each starts in `text`, in characters. They
 * never go back or past the end, but are early after text that was normalized away or dropped. */
void tokenizer_offsets(const struct tokenizer *tokenizer, struct text text, bool add_special_tokens,
                       const uint32_t *ids, size_t count, uint32_t *offsets);

/* No token spans more bytes of input than this, so a text that is too long can be refused unread.
 * (Input that has no token of its own is not counted: what the vocabulary cannot spell, and white
 * space that an added token strips.) */
size_t tokenizer_longest_token(const struct tokenizer *tokenizer);

/* The bytes that a token stands for, which may be part of a character; empty for an id with no
 * token. They live as long as the tokenizer. For a whole text, see detokenizer.h. */
struct text tokenizer_bytes(const struct tokenizer *tokenizer, uint32_t id);
bool tokenizer_is_special(const struct tokenizer *tokenizer, uint32_t id);

/* The id of the token with a name such as "<|endoftext|>", if there is one. */
bool tokenizer_find_token(const struct tokenizer *tokenizer, struct text name, uint32_t *id);

/* The id of the tokenizer's own end token (`eos_token` in tokenizer_config.json), if it has one. */
bool tokenizer_eos(const struct tokenizer *tokenizer, uint32_t *id);
