/* String values, in which each byte is quoted or not. A string is built by appending to an empty
 * one; that never changes another value that shares its bytes. Offsets are in bytes. */
#pragma once

#include "model/chat/jinja/characters.h"
#include "model/chat/jinja/value.h"

#define STRING_NOT_FOUND SIZE_MAX

void string_append(struct job *job, struct value *string, struct value more);
/* Appends a copy of `text`. */
void string_write(struct job *job, struct value *string, struct text text, bool is_quoted);
/* Like string_append(), but borrows if one of the two is empty. The result is not markup. */
struct value string_concatenate(struct job *job, struct value left, struct value right);

static inline struct value string_part(struct value string, size_t start, size_t end)
{
    string.bytes += start;
    string.length = end - start;
    return string;
}

bool string_is_quoted_at(struct value string, size_t offset);
/* Where the bytes that are marked like the one at `start` end. */
size_t string_run_end(struct value string, size_t start);
bool string_has_quoted(struct job *job, struct value string);

/* The first occurrence that starts at `start` or later. */
size_t string_find(struct job *job, struct value string, size_t start, struct value part);
size_t string_find_last(struct job *job, struct value string, struct value part);
/* Where the character with this index starts. A negative one counts from the end. Past either end
 * comes that end. */
size_t string_offset(struct job *job, struct value string, int64_t index);
struct value string_strip_space(struct job *job, struct value string, enum sides sides);

enum { ESCAPE_BYTES_MAX = 16 };
/* Writes what stands for a character into `out` and returns its length, or 0 to keep it. It is not
 * asked about printable ASCII, other than quotes, the backslash and the signs of HTML. */
typedef size_t string_escaper(int32_t code, char out[ESCAPE_BYTES_MAX]);
/* Appends `more`, in which an escape is quoted if its character was. */
void string_append_escaped(struct job *job, struct value *string, struct value more,
                           string_escaper *escape);
/* Escapes for HTML unless it is markup already. The result is markup. */
struct value string_to_markup(struct job *job, struct value string);
