#include "model/chat/jinja/marked_string.h"

#include <stdio.h>

/* Room for the short literals that tend to follow. */
enum { SPARE_BYTES = 64 };

static char *marks_of(struct value string)
{
    return (char *)string.bytes + string.store->capacity;
}

static bool ends_its_store(struct value string)
{
    return string.store && string.bytes + string.length == string.store->data + string.store->used;
}

/* `string` ends its store, which has room. */
static void copy_in(struct job *job, struct value *string, struct value more)
{
    job_spend_bytes(job, more.length);
    struct store *store = string->store;
    char *bytes = store->data + store->used, *marks = bytes + store->capacity;
    memcpy(bytes, more.bytes, more.length);
    if (more.store)
        memcpy(marks, marks_of(more), more.length);
    else
        memset(marks, more.is_quoted, more.length);
    store->used += more.length;
    string->length += more.length;
}

static void move_to_new_store(struct job *job, struct value *string, size_t room)
{
    struct value old = *string;
    size_t capacity = old.length + room + (ends_its_store(old) ? old.length : 0) + SPARE_BYTES;
    struct store *store = job_allocate(job, 1, sizeof *store + 2 * capacity);
    *store = (struct store){.capacity = capacity};
    string->store = store;
    string->bytes = store->data;
    string->length = 0;
    copy_in(job, string, old);
}

void string_append(struct job *job, struct value *string, struct value more)
{
    if (more.length == 0) return;
    if (!ends_its_store(*string) || more.length > string->store->capacity - string->store->used)
        move_to_new_store(job, string, more.length);
    copy_in(job, string, more);
}

void string_write(struct job *job, struct value *string, struct text text, bool is_quoted)
{
    string_append(job, string, value_string(text, is_quoted));
}

struct value string_concatenate(struct job *job, struct value left, struct value right)
{
    if (left.length == 0)
        left = right;
    else
        string_append(job, &left, right);
    left.is_markup = false;
    return left;
}

bool string_is_quoted_at(struct value string, size_t offset)
{
    return string.store ? marks_of(string)[offset] : string.is_quoted;
}

size_t string_run_end(struct value string, size_t start)
{
    if (!string.store) return string.length;
    const char *marks = marks_of(string);
    const char *other = memchr(marks + start, !marks[start], string.length - start);
    return other ? (size_t)(other - marks) : string.length;
}

bool string_has_quoted(struct job *job, struct value string)
{
    if (!string.store) return string.is_quoted;
    job_spend_bytes(job, string.length);
    return memchr(marks_of(string), 1, string.length) != NULL;
}

size_t string_find(struct job *job, struct value string, size_t start, struct value part)
{
    const char *from = string.bytes + start;
    const char *found = memmem(from, string.length - start, part.bytes, part.length);
    job_spend_bytes(job, found ? (size_t)(found - from) + part.length : string.length - start);
    return found ? (size_t)(found - string.bytes) : STRING_NOT_FOUND;
}

size_t string_find_last(struct job *job, struct value string, struct value part)
{
    if (part.length > string.length) return STRING_NOT_FOUND;
    if (part.length == 0) return string.length;
    for (size_t end = string.length - part.length + 1; end > 0;) {
        const char *first = memrchr(string.bytes, part.bytes[0], end);
        size_t start = first ? (size_t)(first - string.bytes) : 0;
        job_spend_bytes(job, end - start + part.length);
        if (first && memcmp(first, part.bytes, part.length) == 0) return start;
        end = start;
    }
    return STRING_NOT_FOUND;
}

size_t string_offset(struct job *job, struct value string, int64_t index)
{
    struct text text = value_text(string);
    size_t start = index < 0 ? text.length : 0, offset = start;
    for (; index > 0 && offset < text.length; index--)
        offset += character_at(text, offset).length;
    for (; index < 0 && offset > 0; index++)
        offset -= character_before(text, offset).length;
    job_spend(job, (MAX(start, offset) - MIN(start, offset)) / 2);
    return offset;
}

struct value string_strip_space(struct job *job, struct value string, enum sides sides)
{
    struct text kept = characters_strip_space(value_text(string), sides);
    job_spend(job, (string.length - kept.length) / 2);
    size_t start = kept.data - string.bytes;
    return string_part(string, start, start + kept.length);
}

static size_t skip_plain(struct value string, size_t offset)
{
    static const bool is_special[UINT8_MAX + 1] = {
        ['"'] = true, ['\''] = true, ['\\'] = true, ['&'] = true, ['<'] = true, ['>'] = true};
    for (; offset < string.length; offset++) {
        uint8_t byte = string.bytes[offset];
        if (byte < ' ' || byte > '~' || is_special[byte]) break;
    }
    return offset;
}

void string_append_escaped(struct job *job, struct value *string, struct value more,
                           string_escaper *escape)
{
    job_spend(job, more.length / 2);
    size_t written = 0;
    for (size_t offset = 0; (offset = skip_plain(more, offset)) < more.length;) {
        struct character character = character_at(value_text(more), offset);
        char bytes[ESCAPE_BYTES_MAX];
        struct text escaped = {bytes, escape(character.code, bytes)};
        if (escaped.length > 0) {
            string_append(job, string, string_part(more, written, offset));
            string_write(job, string, escaped, string_is_quoted_at(more, offset));
            written = offset + character.length;
        }
        offset += character.length;
    }
    string_append(job, string, string_part(more, written, more.length));
}

static size_t escape_html(int32_t code, char out[ESCAPE_BYTES_MAX])
{
    const char *entity = code == '&'    ? "&amp;"
                         : code == '<'  ? "&lt;"
                         : code == '>'  ? "&gt;"
                         : code == '"'  ? "&#34;"
                         : code == '\'' ? "&#39;"
                                        : NULL;
    return entity ? snprintf(out, ESCAPE_BYTES_MAX, "%s", entity) : 0;
}

struct value string_to_markup(struct job *job, struct value string)
{
    if (string.is_markup) return string;
    struct value markup = value_literal("");
    string_append_escaped(job, &markup, string, escape_html);
    markup.is_markup = true;
    return markup;
}
