#include "model/chat/jinja/lexer.h"

#include <ctype.h>

#include "base/utf8.h"
#include "model/chat/jinja/characters.h"

struct lexer lexer_start(struct job *job, struct text source)
{
    if (!utf8_is_valid(source)) job_fail(job, "the template is not valid UTF-8");
    char *copy = job_allocate(job, source.length + 1, 1), *end = copy;
    for (size_t i = 0; i < source.length; i++) {
        bool follows_return = i > 0 && source.data[i - 1] == '\r';
        if (source.data[i] == '\r')
            *end++ = '\n';
        else if (source.data[i] != '\n' || !follows_return)
            *end++ = source.data[i];
    }
    if (end > copy && end[-1] == '\n') end--;
    *end = '\0';
    return (struct lexer){job, copy, copy, end, .counted = copy, .line = 1};
}

static struct text between(const char *start, const char *end)
{
    return (struct text){start, end - start};
}

static void count_lines(struct lexer *lexer)
{
    for (; lexer->counted < lexer->at; lexer->counted++)
        lexer->line += *lexer->counted == '\n';
    lexer->job->line = lexer->line;
}

static bool take(struct lexer *lexer, const char *expected)
{
    if (!text_starts_with(between(lexer->at, lexer->end), text_of(expected))) return false;
    lexer->at += strlen(expected);
    return true;
}

static void skip_space(struct lexer *lexer)
{
    lexer->at = characters_strip_space(between(lexer->at, lexer->end), SIDE_LEFT).data;
}

/* Takes `closer` with its sign, and the white space that goes with it. */
static bool take_closer(struct lexer *lexer, const char *closer)
{
    const char *start = lexer->at;
    bool is_output = closer[0] == '}';
    bool strips = take(lexer, "-"), keeps = !strips && !is_output && take(lexer, "+");
    if (!take(lexer, closer)) {
        lexer->at = start;
        return false;
    }
    if (strips) skip_space(lexer);
    if (!strips && !keeps && !is_output) take(lexer, "\n");
    return true;
}

static void take_opener(struct lexer *lexer)
{
    lexer->at += lexer->at[2] == '-' || lexer->at[2] == '+' ? 3 : 2;
}

/* The next "{{", "{%" or "{#", or the end. */
static const char *find_tag(const struct lexer *lexer, const char *from)
{
    while ((from = memchr(from, '{', lexer->end - from))) {
        if (from[1] == '{' || from[1] == '%' || from[1] == '#') return from;
        from++;
    }
    return lexer->end;
}

/* The text from `start` to `tag`, without the white space that the tag takes. */
static struct text text_before(const struct lexer *lexer, const char *start, const char *tag)
{
    struct text text = between(start, tag);
    if (tag == lexer->end) return text;
    if (tag[2] == '-') return characters_strip_space(text, SIDE_RIGHT);
    if (tag[2] == '+' || tag[1] == '{') return text;
    const char *newline = memrchr(text.data, '\n', text.length);
    const char *line = newline ? newline + 1 : start;
    bool starts_line = line == lexer->start || line[-1] == '\n';
    bool is_margin = characters_strip_space(between(line, tag), SIDE_LEFT).length == 0;
    return starts_line && is_margin ? between(start, line) : text;
}

static void skip_comment(struct lexer *lexer)
{
    take_opener(lexer);
    const char *closer = memmem(lexer->at, lexer->end - lexer->at, "#}", 2);
    if (!closer) job_fail(lexer->job, "a comment is not closed");
    bool has_sign = closer > lexer->at && (closer[-1] == '-' || closer[-1] == '+');
    lexer->at = closer - has_sign;
    take_closer(lexer, "#}");
}

/* If the tag at `lexer->at` is a block that holds only `word`, moves to its closer. */
static bool enter_bare_block(struct lexer *lexer, const char *word)
{
    struct lexer ahead = *lexer;
    if (ahead.at[1] != '%') return false;
    take_opener(&ahead);
    skip_space(&ahead);
    if (!take(&ahead, word)) return false;
    skip_space(&ahead);
    const char *closer = ahead.at;
    if (!take_closer(&ahead, "%}")) return false;
    lexer->at = closer;
    return true;
}

static struct text read_raw(struct lexer *lexer)
{
    if (!take(lexer, "%}")) take_closer(lexer, "%}"); /* trim_blocks does not apply here */
    const char *start = lexer->at;
    for (const char *tag = start; (tag = find_tag(lexer, tag)) < lexer->end; tag++) {
        lexer->at = tag;
        if (!enter_bare_block(lexer, "endraw")) continue;
        take_closer(lexer, "%}");
        return text_before(lexer, start, tag);
    }
    job_fail(lexer->job, "'raw' is not closed");
}

/* May be a text that is empty. */
static struct lexeme next_between_tags(struct lexer *lexer)
{
    count_lines(lexer);
    const char *start = lexer->at, *tag = find_tag(lexer, start);
    struct lexeme lexeme = {LEXEME_TEXT, lexer->line, .text = between(start, start)};
    if (start == lexer->end) {
        lexeme.kind = LEXEME_END;
    } else if (tag > start) {
        lexeme.text = text_before(lexer, start, tag);
        lexer->at = tag;
    } else if (tag[1] == '#') {
        skip_comment(lexer);
    } else if (enter_bare_block(lexer, "raw")) {
        lexeme.text = read_raw(lexer);
    } else {
        lexeme.kind = tag[1] == '{' ? LEXEME_OUTPUT_OPEN : LEXEME_BLOCK_OPEN;
        lexer->closer = tag[1] == '{' ? LEXEME_OUTPUT_CLOSE : LEXEME_BLOCK_CLOSE;
        take_opener(lexer);
    }
    return lexeme;
}

static void read_sign(struct lexer *lexer)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (take(lexer, pairs[i])) return;
    char sign = *lexer->at;
    if (sign == '\0' || !strchr("+-*/%~<>=.:|,()[]{}", sign))
        job_fail(lexer->job, "unexpected character '%.*s'",
                 (int)character_at(between(lexer->at, lexer->end), 0).length, lexer->at);
    if (strchr("([{", sign)) lexer->open_brackets++;
    if (strchr(")]}", sign) && lexer->open_brackets > 0) lexer->open_brackets--;
    lexer->at++;
}

static struct lexeme next_in_tag(struct lexer *lexer)
{
    skip_space(lexer);
    count_lines(lexer);
    const char *start = lexer->at, *closer = lexer->closer == LEXEME_OUTPUT_CLOSE ? "}}" : "%}";
    if (lexer->open_brackets == 0 && take_closer(lexer, closer)) {
        struct lexeme lexeme = {lexer->closer, lexer->line, .text = text_of(closer)};
        lexer->closer = LEXEME_END;
        return lexeme;
    }
    struct lexeme lexeme = {.kind = LEXEME_END, .line = lexer->line};
    if (isdigit((unsigned char)*start)) {
        lexeme.kind = LEXEME_NUMBER;
        lexeme.value = lexer_read_number(lexer);
    } else if (*start == '"' || *start == '\'') {
        lexeme.kind = LEXEME_STRING;
        lexeme.value = lexer_read_string(lexer);
    } else if (isalpha((unsigned char)*start) || *start == '_') {
        lexeme.kind = LEXEME_NAME;
        while (isalnum((unsigned char)*lexer->at) || *lexer->at == '_')
            lexer->at++;
    } else if (start < lexer->end) {
        lexeme.kind = LEXEME_SIGN;
        read_sign(lexer);
    }
    lexeme.text = between(start, lexer->at);
    return lexeme;
}

struct lexeme lexer_next(struct lexer *lexer)
{
    if (lexer->closer != LEXEME_END) return next_in_tag(lexer);
    for (;;) {
        struct lexeme lexeme = next_between_tags(lexer);
        if (lexeme.kind != LEXEME_TEXT || lexeme.text.length > 0) return lexeme;
    }
}
