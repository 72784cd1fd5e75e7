#include "model/tokenizer/pattern.h"

#include <ctype.h>

#include "base/buffer.h"

enum { QUOTED_BYTES = 12, MESSAGE_BYTES = 128 };

static size_t length_of_listed_prefix(const char *at, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(at, list[i], strlen(list[i])) == 0) return strlen(list[i]);
    return 0;
}

/* Of the properties, only general categories pass: the libraries disagree on scripts. */
static size_t escape_length(const char *at)
{
    if (at[1] == 'p' || at[1] == 'P') {
        if (at[2] != '{' || !at[3] || !strchr("CLMNPSZ", at[3])) return 0;
        size_t close = islower((unsigned char)at[4]) ? 5 : 4;
        return at[close] == '}' ? close + 1 : 0;
    }
    if (at[1] == 'x') return at[2] == '{' ? 3 : 0;
    return at[1] && (strchr("dDfnrsSt ", at[1]) || ispunct((unsigned char)at[1])) ? 2 : 0;
}

static size_t group_opening_length(const char *at)
{
    static const char *const openings[] = {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    if (at[1] != '?' && at[1] != '*') return 1;
    return length_of_listed_prefix(at, openings, COUNT_OF(openings));
}

/* To Oniguruma {,n} is a count, and a + or ? after a count may be a second quantifier. */
static size_t count_length(const char *at)
{
    size_t close = 1 + strspn(at + 1, "0123456789,");
    if (!isdigit((unsigned char)at[1]) || at[close] != '}') return 0;
    return at[close + 1] == '+' || at[close + 1] == '?' ? 0 : close + 1;
}

/* The length of the element at `at`, or 0 unless it is known to mean the same to both. */
static size_t element_length(const char *at, bool in_class)
{
    if (*at == '\0') return 0;
    if (*at == '\\') return escape_length(at);
    /* Oniguruma nests and intersects classes. */
    if (in_class) return *at == '[' || (at[0] == '&' && at[1] == '&') ? 0 : 1;
    if (*at == '[') return at[at[1] == '^' ? 2 : 1] == ']' ? 0 : 1;
    if (*at == '(') return group_opening_length(at);
    return *at == '{' ? count_length(at) : 1;
}

static bool translate(struct text pattern, struct buffer *out, struct error *error)
{
    bool in_class = false;
    for (const char *at = pattern.data; at < pattern.data + pattern.length;) {
        size_t length = element_length(at, in_class);
        if (!length)
            return FAIL(error, "the pattern is not supported at \"%.*s\"", QUOTED_BYTES, at);
        if (*at == '[' || *at == ']') in_class = *at == '[';
        /* PCRE2's \s also takes U+180E. */
        if (at[0] == '\\' && (at[1] == 's' || at[1] == 'S'))
            buffer_printf(out, "\\%c{White_Space}", at[1] == 's' ? 'p' : 'P');
        else
            buffer_append(out, at, length);
        at += length;
    }
    return !out->failed || FAIL_NO_MEMORY(error);
}

static pcre2_code *compile(struct text pattern, uint32_t options, struct error *error)
{
    int fault;
    size_t fault_offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.length, PCRE2_UTF | options,
                                     &fault, &fault_offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[MESSAGE_BYTES];
        pcre2_get_error_message(fault, message, sizeof message);
        error_set(error, "the pattern is not valid: %s", message);
        return NULL;
    }
    /* Where the system forbids generated code, PCRE2 interprets the pattern instead. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    return code;
}

pcre2_code *pattern_compile(struct text pattern, struct error *error)
{
    struct buffer translated = {0};
    pcre2_code *code = translate(pattern, &translated, error)
                           ? compile(buffer_text(&translated), PCRE2_UCP | PCRE2_MULTILINE, error)
                           : NULL;
    buffer_free(&translated);
    return code;
}

pcre2_code *pattern_compile_literal(struct text literal, struct error *error)
{
    return compile(literal, PCRE2_LITERAL, error);
}
