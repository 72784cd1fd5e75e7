#include <ctype.h>
#include <utf8proc.h>

#include "model/grammar/regex/char_set.h"
#include "model/grammar/regex/syntax.h"

enum { DEEPEST_GROUP = 64, LARGEST_REPEAT = 1 << 24 };

/* In place of a character: the escape was a class, which has been added to the set. */
#define WAS_CLASS UINT32_MAX

/* Each is followed by its inverse. */
static const char class_names[] = "dDsSwW";

struct parser {
    const char *at, *end;
    struct buffer *nodes, *ranges;
    struct buffer set;    /* the one being read */
    unsigned set_classes; /* a bit for each of class_names that is in it */
    struct work *work;
    const char *fault;
    int depth;
    bool is_negated; /* inside an odd number of negative lookaheads */
};

static uint32_t refuse(struct parser *parser, const char *fault)
{
    if (!parser->fault) parser->fault = fault;
    parser->at = parser->end;
    return NO_ID;
}

static bool is_next(const struct parser *parser, const char *characters)
{
    return parser->at < parser->end && *parser->at && strchr(characters, *parser->at);
}

static bool skip(struct parser *parser, const char *literal)
{
    struct text rest = {parser->at, parser->end - parser->at};
    if (!text_starts_with(rest, text_of(literal))) return false;
    parser->at += strlen(literal);
    return true;
}

static uint32_t read_character(struct parser *parser)
{
    int32_t character;
    ssize_t size =
        utf8proc_iterate((const uint8_t *)parser->at, parser->end - parser->at, &character);
    if (size <= 0) return refuse(parser, "it ends too early");
    parser->at += size;
    return character;
}

static uint32_t add_node(struct parser *parser, enum syntax_kind kind, uint32_t last_child,
                         struct range span)
{
    struct syntax node = {kind, last_child, NO_ID, span};
    if (!work_append(parser->work, parser->nodes, &node, sizeof node))
        return refuse(parser, "it is too large");
    return ELEMENT_COUNT(struct syntax, *parser->nodes) - 1;
}

/* Returns the new last sibling. */
static uint32_t link_sibling(struct parser *parser, uint32_t previous, uint32_t node)
{
    if (node != NO_ID) ELEMENTS(struct syntax, *parser->nodes)[node].previous_sibling = previous;
    return node;
}

static uint32_t finish_set(struct parser *parser)
{
    char_set_tidy(&parser->set, parser->work);
    uint32_t first = ELEMENT_COUNT(struct range, *parser->ranges);
    work_append(parser->work, parser->ranges, parser->set.data, parser->set.length);
    parser->set.length = 0;
    parser->set_classes = 0;
    struct range span = {first, ELEMENT_COUNT(struct range, *parser->ranges)};
    return add_node(parser, SYNTAX_CHARACTER, NO_ID, span);
}

static uint32_t read_hex(struct parser *parser, int digit_count)
{
    char digits[5] = {0};
    for (int i = 0; i < digit_count; i++) {
        if (!is_next(parser, "0123456789abcdefABCDEF"))
            return refuse(parser, "an escape lacks hexadecimal digits");
        digits[i] = *parser->at++;
    }
    return strtoul(digits, NULL, 16);
}

/* A class and its inverse have every character, whichever of them gets the disputed ones. */
static void add_class(struct parser *parser, char name, bool is_generous)
{
    unsigned index = strchr(class_names, name) - class_names;
    parser->set_classes |= 1U << index;
    if (parser->set_classes & 1U << (index ^ 1))
        char_set_add(&parser->set, (struct range){0, LAST_CODE_POINT}, parser->work);
    else
        char_set_add_class(&parser->set, name, is_generous, parser->work);
}

/* Reads what follows a backslash. */
static uint32_t read_escape(struct parser *parser, bool is_generous)
{
    static const char letters[] = "fnrtv", meanings[] = "\f\n\r\t\v";
    if (is_next(parser, class_names)) {
        add_class(parser, *parser->at++, is_generous);
        return WAS_CLASS;
    }
    if (is_next(parser, letters)) return meanings[strchr(letters, *parser->at++) - letters];
    if (skip(parser, "x")) return read_hex(parser, 2);
    if (skip(parser, "u")) return read_hex(parser, 4);
    if (is_next(parser, "bB")) return refuse(parser, "\\b and \\B are not supported");
    if (is_next(parser, "pP")) return refuse(parser, "\\p and \\P are not supported");
    if (is_next(parser, "123456789k")) return refuse(parser, "backreferences are not supported");
    if (skip(parser, "0"))
        return is_next(parser, "0123456789") ? refuse(parser, "octal is not supported") : 0;
    uint32_t character = read_character(parser);
    if (character < 0x80 && isalpha((int)character))
        return refuse(parser, "it escapes a letter that has no meaning");
    return character;
}

static uint32_t read_member(struct parser *parser, bool is_generous)
{
    return skip(parser, "\\") ? read_escape(parser, is_generous) : read_character(parser);
}

static void add_members(struct parser *parser, struct range members, bool is_generous)
{
    if (members.low == WAS_CLASS) return;
    char_set_add(&parser->set, members, parser->work);
    /* ECMAScript may read these as halves of a character. */
    if (is_generous && members.low <= LAST_SURROGATE && members.high >= FIRST_SURROGATE)
        char_set_add(&parser->set, (struct range){FIRST_ASTRAL, LAST_CODE_POINT}, parser->work);
}

/* To Python, the first bracket in [^]a] is a member. To ECMAScript it ends the set. */
static bool has_stray_bracket(const struct parser *parser)
{
    for (const char *at = parser->at + 1; at < parser->end && *at != '['; at++) {
        if (*at == ']') return true;
        at += *at == '\\' && at + 1 < parser->end;
    }
    return false;
}

static uint32_t parse_brackets(struct parser *parser)
{
    bool is_inverse = skip(parser, "^"), is_generous = parser->is_negated != is_inverse;
    if (is_next(parser, "]") && (!is_inverse || has_stray_bracket(parser)))
        return refuse(parser, "a ] that starts a set must be escaped");
    while (!parser->fault && !work_failed(parser->work) && !skip(parser, "]")) {
        uint32_t low = read_member(parser, is_generous), high = low;
        if (low != WAS_CLASS && parser->end - parser->at > 1 && parser->at[1] != ']' &&
            skip(parser, "-"))
            high = read_member(parser, is_generous);
        if (low > high || (high == WAS_CLASS && low != high))
            return refuse(parser, "a range of characters is out of order");
        add_members(parser, (struct range){low, high}, is_generous);
    }
    if (is_inverse) char_set_invert(&parser->set, parser->work);
    return finish_set(parser);
}

static uint32_t parse_choice(struct parser *parser);

static void skip_group_prefix(struct parser *parser)
{
    if (skip(parser, "?<=") || skip(parser, "?<!")) refuse(parser, "lookbehind is not supported");
    if (skip(parser, "?<") || skip(parser, "?P<")) {
        while (!parser->fault && !skip(parser, ">"))
            read_character(parser);
    } else if (!skip(parser, "?:") && skip(parser, "?")) {
        refuse(parser, "flags and special groups are not supported");
    }
}

static uint32_t parse_group(struct parser *parser)
{
    enum syntax_kind kind = skip(parser, "?=")   ? SYNTAX_AHEAD
                            : skip(parser, "?!") ? SYNTAX_NOT_AHEAD
                                                 : SYNTAX_SEQUENCE;
    if (kind == SYNTAX_SEQUENCE) skip_group_prefix(parser);
    if (++parser->depth > DEEPEST_GROUP) return refuse(parser, "its groups nest too deeply");
    parser->is_negated ^= kind == SYNTAX_NOT_AHEAD;
    uint32_t inside = parse_choice(parser);
    parser->is_negated ^= kind == SYNTAX_NOT_AHEAD;
    parser->depth--;
    if (!skip(parser, ")")) return refuse(parser, "a group is not closed");
    return add_node(parser, kind, inside, (struct range){0});
}

static bool read_count(struct parser *parser, uint32_t *count)
{
    if (!is_next(parser, "0123456789")) return false;
    for (*count = 0; is_next(parser, "0123456789"); parser->at++)
        *count = MIN(10 * *count + (*parser->at - '0'), LARGEST_REPEAT);
    return true;
}

/* A brace that starts no quantifier stands for itself. */
static bool read_quantifier(struct parser *parser, struct range *times)
{
    const char *start = parser->at;
    *times = (struct range){is_next(parser, "+"), is_next(parser, "?") ? 1 : REPEAT_FOREVER};
    if (skip(parser, "*") || skip(parser, "+") || skip(parser, "?")) return true;
    if (!skip(parser, "{")) return false;
    bool has_low = read_count(parser, &times->low), has_comma = skip(parser, ",");
    if (has_comma)
        read_count(parser, &times->high);
    else
        times->high = times->low;
    if (!(has_low || has_comma) || !skip(parser, "}")) {
        parser->at = start;
        return false;
    }
    if (!has_low || times->low > times->high) refuse(parser, "a {min,max} is not valid");
    return true;
}

static uint32_t parse_atom(struct parser *parser)
{
    struct range unused = {0};
    if (read_quantifier(parser, &unused)) return refuse(parser, "a quantifier repeats nothing");
    if (skip(parser, "(")) return parse_group(parser);
    if (skip(parser, "[")) return parse_brackets(parser);
    if (skip(parser, "\\z")) return add_node(parser, SYNTAX_END, NO_ID, (struct range){0});
    if (skip(parser, "^") || skip(parser, "\\A"))
        return add_node(parser, SYNTAX_START, NO_ID, (struct range){0});
    if (skip(parser, "$") || skip(parser, "\\Z"))
        return add_node(parser, parser->is_negated ? SYNTAX_END_OR_LAST_NEWLINE : SYNTAX_END, NO_ID,
                        (struct range){0});
    if (skip(parser, ".")) {
        char_set_add_class(&parser->set, '.', parser->is_negated, parser->work);
    } else {
        uint32_t character = read_member(parser, parser->is_negated);
        add_members(parser, (struct range){character, character}, parser->is_negated);
    }
    return finish_set(parser);
}

static uint32_t parse_sequence(struct parser *parser)
{
    uint32_t last = NO_ID;
    while (parser->at < parser->end && !is_next(parser, "|)")) {
        uint32_t node = parse_atom(parser);
        struct range times;
        if (read_quantifier(parser, &times)) {
            skip(parser, "?"); /* laziness does not change what matches */
            node = add_node(parser, SYNTAX_REPEAT, node, times);
        }
        last = link_sibling(parser, last, node);
    }
    return add_node(parser, SYNTAX_SEQUENCE, last, (struct range){0});
}

static uint32_t parse_choice(struct parser *parser)
{
    uint32_t last = NO_ID;
    do
        last = link_sibling(parser, last, parse_sequence(parser));
    while (skip(parser, "|"));
    return add_node(parser, SYNTAX_CHOICE, last, (struct range){0});
}

uint32_t regex_parse(struct text pattern, struct buffer *nodes, struct buffer *ranges,
                     struct work *work, struct error *error)
{
    struct parser parser = {pattern.data, pattern.data + pattern.length, nodes, ranges,
                            .work = work};
    uint32_t root = parse_choice(&parser);
    if (parser.at < parser.end) refuse(&parser, "a group is not opened");
    buffer_free(&parser.set);
    if (parser.fault) error_set(error, "%s", parser.fault);
    return parser.fault ? NO_ID : root;
}
