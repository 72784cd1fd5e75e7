#include "base/marked_text.h"

static size_t quote_count(const struct marked_text *marked)
{
    return marked->quotes.length / sizeof(struct span);
}

static struct span *last_quote(struct marked_text *marked)
{
    size_t count = quote_count(marked);
    return count > 0 ? (struct span *)marked->quotes.data + count - 1 : NULL;
}

void marked_text_append(struct marked_text *marked, struct text text, bool is_quoted)
{
    size_t start = marked->bytes.length;
    buffer_append_text(&marked->bytes, text);
    struct span quote = {start, marked->bytes.length}, *last = last_quote(marked);
    if (!is_quoted || quote.start == quote.end) return;
    if (last && last->end == start)
        last->end = quote.end;
    else
        buffer_append(&marked->quotes, &quote, sizeof quote);
}

void marked_text_cut(struct marked_text *marked, size_t length)
{
    marked->bytes.length = MIN(marked->bytes.length, length);
    struct span *last;
    while ((last = last_quote(marked)) && last->start >= length)
        marked->quotes.length -= sizeof *last;
    if (last) last->end = MIN(last->end, length);
}

bool marked_text_quotes(const struct marked_text *marked, struct span span)
{
    const struct span *quotes = (const struct span *)marked->quotes.data;
    size_t low = 0, high = quote_count(marked);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (quotes[middle].end <= span.start)
            low = middle + 1;
        else
            high = middle;
    }
    return low < quote_count(marked) && quotes[low].start < span.end && span.start < span.end;
}

void marked_text_free(struct marked_text *marked)
{
    buffer_free(&marked->bytes);
    buffer_free(&marked->quotes);
}
