/* A reply, taken apart: what every API then spells in its own way. */
#pragma once

#include "base/buffer.h"

enum piece_kind {
    PIECE_TEXT,
    PIECE_REASONING,
    PIECE_CALL,      /* begins a tool call; its text is the function's name */
    PIECE_ARGUMENTS, /* of the call that was begun last */
    /* That call's arguments are a whole JSON object. A call that is cut short has no such piece. */
    PIECE_CALL_END,
};

/* The part of a reply that a token is in. A call that is held back may yet be text. */
enum section { SECTION_TEXT, SECTION_REASONING, SECTION_OTHER };

struct piece {
    enum piece_kind kind;
    struct text text;
};

/* A zeroed one is empty. */
struct pieces {
    struct buffer entries, bytes;
};

/* Text, reasoning and arguments join a last piece of their kind, and are left out if empty. */
void pieces_add(struct pieces *pieces, enum piece_kind kind, struct text text);
size_t pieces_count(const struct pieces *pieces);
/* Valid until the pieces change. */
struct piece pieces_get(const struct pieces *pieces, size_t index);
void pieces_clear(struct pieces *pieces);
void pieces_free(struct pieces *pieces);

static inline bool pieces_failed(const struct pieces *pieces)
{
    return pieces->entries.failed || pieces->bytes.failed;
}
