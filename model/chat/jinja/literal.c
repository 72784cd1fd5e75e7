/* String and number literals, as Python writes them. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "model/chat/jinja/characters.h"
#include "model/chat/jinja/lexer.h"

static bool is_digit_of(int character, int base)
{
    return base == 16 ? isxdigit((unsigned char)character)
                      : character >= '0' && character < '0' + base;
}

static int32_t read_code(struct lexer *lexer, int base, size_t digits_min, size_t digits_max)
{
    char digits[sizeof "0010ffff"] = "";
    size_t count = 0;
    while (count < digits_max && is_digit_of(*lexer->at, base))
        digits[count++] = *lexer->at++;
    long code = strtol(digits, NULL, base);
    if (count < digits_min || code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
        job_fail(lexer->job, "a string has an invalid escape");
    return (int32_t)code;
}

/* Reads what follows a backslash. Returns its character, or -1 if it stands for none. */
static int32_t read_escape(struct lexer *lexer)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    if (is_digit_of(*lexer->at, 8)) return read_code(lexer, 8, 1, 3);
    char letter = *lexer->at++;
    const char *known = memchr(letters, letter, sizeof letters - 1);
    if (known) return meanings[known - letters];
    if (letter == '\n') return -1;
    if (letter == 'x') return read_code(lexer, 16, 2, 2);
    if (letter == 'u') return read_code(lexer, 16, 4, 4);
    if (letter == 'U') return read_code(lexer, 16, 8, 8);
    if (letter == 'N') job_fail(lexer->job, "the escape '\\N' is not supported");
    lexer->at--;
    return '\\';
}

struct value lexer_read_string(struct lexer *lexer)
{
    char quote = *lexer->at++;
    const char *close = lexer->at;
    while (close < lexer->end && *close != quote)
        close += *close == '\\' ? 2 : 1;
    if (close >= lexer->end) job_fail(lexer->job, "a string is not closed");
    /* No escape is shorter than the character that it stands for. */
    char *bytes = job_allocate(lexer->job, close - lexer->at, 1), *end = bytes;
    while (lexer->at < close) {
        if (*lexer->at != '\\') {
            *end++ = *lexer->at++;
            continue;
        }
        lexer->at++;
        int32_t code = read_escape(lexer);
        if (code >= 0) end += character_encode(code, end).length;
    }
    lexer->at++;
    return value_string((struct text){bytes, end - bytes}, false);
}

static const char *skip_digits(const char *at, int base)
{
    while (is_digit_of(at[0], base) || (at[0] == '_' && is_digit_of(at[1], base)))
        at++;
    return at;
}

static const char *skip_fraction_and_exponent(const char *at)
{
    if (at[0] == '.' && is_digit_of(at[1], 10)) at = skip_digits(at + 1, 10);
    if (at[0] != 'e' && at[0] != 'E') return at;
    const char *exponent = at + (at[1] == '+' || at[1] == '-' ? 2 : 1);
    return is_digit_of(*exponent, 10) ? skip_digits(exponent, 10) : at;
}

static int base_of(const char *number)
{
    int letter = number[0] == '0' ? tolower((unsigned char)number[1]) : 0;
    int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    return base != 10 && is_digit_of(number[2], base) ? base : 10;
}

struct value lexer_read_number(struct lexer *lexer)
{
    int base = base_of(lexer->at);
    const char *start = lexer->at + (base == 10 ? 0 : 2), *whole_end = skip_digits(start, base);
    /* In `rows.0.1` each number is an index. */
    lexer->at = base == 10 && start[-1] != '.' ? skip_fraction_and_exponent(whole_end) : whole_end;
    char *plain = job_allocate(lexer->job, lexer->at - start + 1, 1), *end = plain;
    for (; start < lexer->at; start++)
        if (*start != '_') *end++ = *start;
    *end = '\0';
    if (lexer->at > whole_end) return value_float(strtod(plain, NULL));
    errno = 0;
    int64_t integer = strtoll(plain, NULL, base);
    if (errno == ERANGE) job_fail(lexer->job, "an integer does not fit in 64 bits");
    return value_integer(integer);
}
