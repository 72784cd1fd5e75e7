#include "base/text_file.h"

#include <errno.h>
#include <stdio.h>

#include "base/utf8.h"

enum {
    FILE_BYTES_MAX = 2000 * 1000 * 1000, /* jansson's positions are ints */
    PIECE_BYTES = 1 << 16,
};

static bool read_all(FILE *file, struct buffer *content, struct error *error)
{
    while (!feof(file)) {
        char *piece = buffer_extend(content, PIECE_BYTES);
        if (!piece) return FAIL_NO_MEMORY(error);
        content->length -= PIECE_BYTES - fread(piece, 1, PIECE_BYTES, file);
        if (ferror(file)) return FAIL(error, "%s", strerror(errno));
        if (content->length > FILE_BYTES_MAX) return FAIL(error, "over the limit of 2 GB");
    }
    return true;
}

static bool drop_byte_order_mark(struct buffer *content, struct error *error)
{
    struct text text = buffer_text(content);
    if (text_starts_with(text, text_of("\xff\xfe")) || text_starts_with(text, text_of("\xfe\xff")))
        return FAIL(error, "it is in UTF-16: save it as UTF-8");
    buffer_remove_front(content, text.length - utf8_without_byte_order_mark(text).length);
    return true;
}

bool text_file_read(const char *path, struct buffer *content, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file) return FAIL(error, "%s: %s", path, strerror(errno));
    bool ok = read_all(file, content, error) && drop_byte_order_mark(content, error);
    fclose(file);
    if (!ok) error_prefix(error, "%s", path);
    return ok;
}
