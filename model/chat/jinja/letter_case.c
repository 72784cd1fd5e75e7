/* Filters and methods that change the case of letters. A letter keeps its mark. */
#include <ctype.h>
#include <utf8proc.h>

#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/marked_string.h"

enum letter_case { CASE_LOWER, CASE_UPPER, CASE_TITLE };
enum style {
    STYLE_LOWER,
    STYLE_UPPER,
    STYLE_SENTENCE,
    STYLE_PYTHON_TITLE, /* a word starts after whatever has no case */
    STYLE_JINJA_TITLE,  /* a word starts after white space, a hyphen or an opening bracket */
};
enum { DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307, CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
enum { EXPANSION_MAX = 4 };

static bool has_case(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

/* `previous` is -1 at the start. */
static enum letter_case case_after(enum style style, int32_t previous)
{
    switch (style) {
    case STYLE_UPPER:
        return CASE_UPPER;
    case STYLE_SENTENCE:
        return previous < 0 ? CASE_TITLE : CASE_LOWER;
    case STYLE_PYTHON_TITLE:
        return previous < 0 || !has_case(previous) ? CASE_TITLE : CASE_LOWER;
    case STYLE_JINJA_TITLE:
        if (previous > 0 && previous < 0x80 && strchr("-({[<", previous)) return CASE_UPPER;
        return previous < 0 || character_is_space(previous) ? CASE_UPPER : CASE_LOWER;
    default:
        return CASE_LOWER;
    }
}

/* Returns how many characters `code` becomes. */
static size_t map_case(int32_t code, enum letter_case wanted, int32_t out[EXPANSION_MAX])
{
    if (code < 0x80) {
        out[0] = wanted == CASE_LOWER ? tolower(code) : toupper(code);
        return 1;
    }
    if (wanted == CASE_LOWER) {
        out[0] = utf8proc_tolower(code);
        out[1] = DOT_ABOVE;
        return code == DOTTED_CAPITAL_I ? 2 : 1;
    }
    /* The small letters with no single capital, such as ß, are those that fold to several. */
    utf8proc_ssize_t count = 0;
    if (utf8proc_category(code) == UTF8PROC_CATEGORY_LL)
        count = utf8proc_decompose_char(code, out, EXPANSION_MAX, UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > EXPANSION_MAX) {
        count = 1;
        out[0] = code;
    }
    out[0] = wanted == CASE_TITLE ? utf8proc_totitle(out[0]) : utf8proc_toupper(out[0]);
    for (utf8proc_ssize_t i = 1; i < count && wanted == CASE_UPPER; i++)
        out[i] = utf8proc_toupper(out[i]);
    return count;
}

static bool ends_word(struct text text, int32_t previous, size_t next_offset)
{
    return previous >= 0 && has_case(previous) &&
           (next_offset == text.length || !has_case(character_at(text, next_offset).code));
}

static struct value restyle(struct job *job, struct value string, enum style style)
{
    job_spend(job, string.length / 2);
    struct value result = string_part(string, 0, 0);
    size_t written = 0;
    int32_t previous = -1, codes[EXPANSION_MAX];
    for (size_t offset = 0; offset < string.length;) {
        struct character character = character_at(value_text(string), offset);
        size_t end = offset + character.length;
        enum letter_case wanted = case_after(style, previous);
        size_t count = map_case(character.code, wanted, codes);
        if (character.code == CAPITAL_SIGMA && wanted == CASE_LOWER &&
            ends_word(value_text(string), previous, end))
            codes[0] = FINAL_SIGMA;
        if (count > 1 || codes[0] != character.code) {
            string_append(job, &result, string_part(string, written, offset));
            char bytes[4];
            for (size_t i = 0; i < count; i++)
                string_write(job, &result, character_encode(codes[i], bytes),
                             string_is_quoted_at(string, offset));
            written = end;
        }
        previous = character.code;
        offset = end;
    }
    if (written == 0) return string;
    string_append(job, &result, string_part(string, written, string.length));
    return result;
}

struct value string_to_lower(struct job *job, struct value string)
{
    return restyle(job, string, STYLE_LOWER);
}

static struct value change_case(struct job *job, const struct call *call)
{
    return restyle(job, call->subject, call->variant);
}

const struct builtin jinja_case_filters[] = {
    {"lower", change_case, .variant = STYLE_LOWER, .takes_text = true},
    {"upper", change_case, .variant = STYLE_UPPER, .takes_text = true},
    {"capitalize", change_case, .variant = STYLE_SENTENCE, .takes_text = true},
    {"title", change_case, .variant = STYLE_JINJA_TITLE, .takes_text = true},
    {0},
};

const struct builtin jinja_case_methods[] = {
    {"lower", change_case, .variant = STYLE_LOWER, .kinds = KIND_STRING},
    {"upper", change_case, .variant = STYLE_UPPER, .kinds = KIND_STRING},
    {"capitalize", change_case, .variant = STYLE_SENTENCE, .kinds = KIND_STRING},
    {"title", change_case, .variant = STYLE_PYTHON_TITLE, .kinds = KIND_STRING},
    {0},
};
