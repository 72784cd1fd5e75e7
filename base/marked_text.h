/* Text that knows which of its bytes are quoted from a request. Those may be read only as text,
 * never as a control token. A zeroed one is empty; running out of memory is sticky, as in a buffer.
 */
#pragma once

#include "base/buffer.h"

struct span {
    size_t start, end;
};

struct marked_text {
    struct buffer bytes;
    struct buffer quotes; /* struct span: rising, not empty, and not touching */
};

void marked_text_append(struct marked_text *marked, struct text text, bool is_quoted);
/* Keeps the first `length` bytes. */
void marked_text_cut(struct marked_text *marked, size_t length);
/* Whether any byte in `span` is quoted. */
bool marked_text_quotes(const struct marked_text *marked, struct span span);
void marked_text_free(struct marked_text *marked);

static inline bool marked_text_failed(const struct marked_text *marked)
{
    return marked->bytes.failed || marked->quotes.failed;
}
