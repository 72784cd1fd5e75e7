#include "model/chat/reply/pieces.h"

struct entry {
    enum piece_kind kind;
    size_t start; /* in `bytes`; it ends where the next starts */
};

size_t pieces_count(const struct pieces *pieces)
{
    return pieces->entries.length / sizeof(struct entry);
}

void pieces_add(struct pieces *pieces, enum piece_kind kind, struct text text)
{
    bool is_run = kind != PIECE_CALL && kind != PIECE_CALL_END;
    if (is_run && text.length == 0) return;
    size_t count = pieces_count(pieces);
    if (!is_run || count == 0 || pieces_get(pieces, count - 1).kind != kind)
        buffer_append(&pieces->entries, &(struct entry){kind, pieces->bytes.length},
                      sizeof(struct entry));
    buffer_append_text(&pieces->bytes, text);
}

struct piece pieces_get(const struct pieces *pieces, size_t index)
{
    const struct entry *entry = (const struct entry *)pieces->entries.data + index;
    size_t end = index + 1 < pieces_count(pieces) ? entry[1].start : pieces->bytes.length;
    return (struct piece){entry->kind,
                          {buffer_text(&pieces->bytes).data + entry->start, end - entry->start}};
}

void pieces_clear(struct pieces *pieces)
{
    pieces->entries.length = pieces->bytes.length = 0;
}

void pieces_free(struct pieces *pieces)
{
    buffer_free(&pieces->entries);
    buffer_free(&pieces->bytes);
}
