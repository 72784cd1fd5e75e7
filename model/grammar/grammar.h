/* Says which replies are allowed. A grammar is drawn as a graph: a reply is a path from
 * GRAMMAR_START to a point where it may end, and each edge stands for a piece of it. Edges that
 * leave one point may begin alike, and a token may span several edges. */
#pragma once

#include <jansson.h>

#include "model/tokenizer/tokenizer.h"

/* A model's tokens, arranged for matching. Any number of threads may use it. */
struct lexicon;

/* Masks have a bit for each of the `vocab_size` logits. The tokenizer must outlive the lexicon, and
 * the lexicon its grammars. */
struct lexicon *lexicon_create(const struct tokenizer *tokenizer, uint32_t vocab_size,
                               const uint32_t *end_tokens, uint32_t end_token_count,
                               struct error *error);
void lexicon_free(struct lexicon *lexicon);

enum { GRAMMAR_START = 0 };
#define MARKER_HAS_NO_TOKEN UINT32_MAX

/* A tag in a reply. If it has a token then only that is the tag, and otherwise its text is. */
struct marker {
    struct text text;
    uint32_t token;
};

/* Free text, maybe empty, with any tokens in it but the end tokens. */
struct prose {
    const struct marker *until; /* the edge ends just after the first of these; NULL if never */
    const char *not_first;      /* NULL, or the ASCII characters that it may not start with */
    bool may_end;               /* the reply may also end inside it */
};

struct grammar_builder;
struct grammar;

/* NULL if memory ran out. Edges borrow their arguments only for the call. If memory runs out in
 * one, grammar_finish() says so. */
struct grammar_builder *grammar_begin(const struct lexicon *lexicon);
uint32_t grammar_add_point(struct grammar_builder *builder);
/* `text` may be empty. */
void grammar_add_text(struct grammar_builder *builder, uint32_t from, struct text text,
                      uint32_t to);
/* A marker that is an end token also ends the reply. */
void grammar_add_marker(struct grammar_builder *builder, uint32_t from, const struct marker *marker,
                        uint32_t to);
/* A short run of white space, maybe empty. */
void grammar_add_space(struct grammar_builder *builder, uint32_t from, uint32_t to);
void grammar_add_prose(struct grammar_builder *builder, uint32_t from, const struct prose *prose,
                       uint32_t to);
/* A JSON value that is valid under `schema`, with no white space around it. With `must_be_object`,
 * only objects. Fails, and names it, on a keyword that would not be enforced, and on a schema that
 * is invalid, too large, or allows nothing. The builder can then only be abandoned. */
MUST_USE bool grammar_add_json(struct grammar_builder *builder, uint32_t from, const json_t *schema,
                               bool must_be_object, uint32_t to, struct error *error);
/* Any of the end tokens may come at `point`. */
void grammar_allow_end(struct grammar_builder *builder, uint32_t point);

/* Both free the builder. */
struct grammar *grammar_finish(struct grammar_builder *builder, struct error *error);
void grammar_abandon(struct grammar_builder *builder);

/* A grammar starts with one reference, and any thread may add or drop one. NULL is ignored. */
void grammar_retain(struct grammar *grammar);
void grammar_release(struct grammar *grammar);
/* The memory that it takes. Each matcher has caches of its own, once it is asked for masks. */
size_t grammar_bytes(const struct grammar *grammar);
