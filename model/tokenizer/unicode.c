#include "model/tokenizer/unicode.h"

#include <stdlib.h>

#include "model/tokenizer/unicode_tables.h"

enum {
    ASCII_END = 0x80,
    DECOMPOSITION_MAX = 4, /* characters in the longest canonical decomposition */
    /* Not a trailing consonant, but utf8proc 2.8 composes it as one and so loses it. */
    HANGUL_TRAILING_BASE = 0x11a7,
};

static int compare_code_to_range(const void *key, const void *element)
{
    int32_t code = *(const int32_t *)key;
    const struct code_range *range = element;
    return (code > range->last) - (code < range->first);
}

static const struct code_range *find_range(const struct code_range *ranges, size_t count,
                                           int32_t code)
{
    if (code < ranges[0].first) return NULL;
    return bsearch(&code, ranges, count, sizeof *ranges, compare_code_to_range);
}

static bool is_space(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

size_t unicode_skip_spaces(struct text text, size_t offset)
{
    for (size_t next = offset; next < text.length && is_space(unicode_next(text, &next));)
        offset = next;
    return offset;
}

struct text unicode_trim_end(struct text text)
{
    size_t length = 0;
    for (size_t at = 0; at < text.length;)
        if (!is_space(unicode_next(text, &at))) length = at;
    return (struct text){text.data, length};
}

const char *unicode_with_stand_ins(struct text text, struct buffer *copy)
{
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        const struct code_range *range =
            find_range(NEWER_THAN_PCRE2, COUNT_OF(NEWER_THAN_PCRE2), unicode_next(text, &at));
        if (!range) continue;
        if (copy->length == 0) buffer_append_text(copy, text);
        if (copy->failed) return NULL;
        utf8proc_encode_char(range->stand_in, (uint8_t *)copy->data + start);
    }
    return copy->length ? copy->data : text.data;
}

static int combining_class(int32_t code)
{
    return utf8proc_get_property(code)->combining_class;
}

struct mark {
    int32_t code;
    uint64_t order; /* combining class, then position */
};

static int compare_marks(const void *a, const void *b)
{
    uint64_t first = ((const struct mark *)a)->order, second = ((const struct mark *)b)->order;
    return (first > second) - (first < second);
}

static bool sort_marks(int32_t *codes, size_t count)
{
    struct mark *marks = calloc(count, sizeof *marks);
    if (!marks) return false;
    for (size_t i = 0; i < count; i++)
        marks[i] = (struct mark){codes[i], (uint64_t)combining_class(codes[i]) << 32 | i};
    qsort(marks, count, sizeof *marks, compare_marks);
    for (size_t i = 0; i < count; i++)
        codes[i] = marks[i].code;
    free(marks);
    return true;
}

/* utf8proc would do this too, but in time quadratic in the length of a run of marks. */
static bool put_in_canonical_order(int32_t *codes, size_t count)
{
    for (size_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && combining_class(codes[end]) != 0;)
            end++;
        if (end - start > 1 && !sort_marks(codes + start, end - start)) return false;
    }
    return true;
}

static void append_decomposed(int32_t code, struct buffer *codes)
{
    int32_t parts[DECOMPOSITION_MAX];
    size_t count = utf8proc_decompose_char(code, parts, COUNT_OF(parts), UTF8PROC_DECOMPOSE, NULL);
    buffer_append(codes, parts, MIN(count, COUNT_OF(parts)) * sizeof *parts);
}

/* Moves decomposed characters to `out` as composed UTF-8. */
static void flush_composed(struct buffer *codes, struct buffer *out)
{
    size_t count = codes->length / sizeof(int32_t);
    if (count == 0) return;
    buffer_extend(codes, 1); /* utf8proc_reencode() writes a NUL at the end */
    int32_t *data = (int32_t *)codes->data;
    if (!codes->failed && put_in_canonical_order(data, count))
        buffer_append(out, data,
                      utf8proc_reencode(data, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE));
    else
        out->failed = true;
    codes->length = 0;
}

/* How many bytes from `start` on NFC leaves as they are, whatever is around them. */
static size_t inert_length(struct text text, size_t start)
{
    size_t end = start;
    while (end < text.length && (unsigned char)text.data[end] < ASCII_END)
        end++;
    /* The last of an ASCII run may yet take an accent. */
    if (end > start) return end - start - (end < text.length);
    int32_t code = unicode_next(text, &end);
    bool is_inert =
        code == HANGUL_TRAILING_BASE || find_range(NEWER_THAN_NFC, COUNT_OF(NEWER_THAN_NFC), code);
    return is_inert ? end - start : 0;
}

void unicode_nfc(struct text text, struct buffer *out)
{
    struct buffer codes = {0};
    for (size_t at = 0; at < text.length;) {
        size_t length = inert_length(text, at);
        if (length) {
            flush_composed(&codes, out);
            buffer_append(out, text.data + at, length);
            at += length;
        } else {
            append_decomposed(unicode_next(text, &at), &codes);
        }
    }
    flush_composed(&codes, out);
    out->failed |= codes.failed;
    buffer_free(&codes);
}
