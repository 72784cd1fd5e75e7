/* What lies between operators: literals and names, with their attributes, subscripts, calls,
 * filters and tests. Whatever is not supported is named here, before anything is rendered. */
#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/parser.h"

static struct node *parse_name(struct parser *parser)
{
    if (parser_accept(parser, "true") || parser_accept(parser, "True"))
        return parser_constant(parser, value_boolean(true));
    if (parser_accept(parser, "false") || parser_accept(parser, "False"))
        return parser_constant(parser, value_boolean(false));
    if (parser_accept(parser, "none") || parser_accept(parser, "None"))
        return parser_constant(parser, value_of_kind(KIND_NONE));
    bool is_special =
        lexeme_is(&parser->current, "varargs") || lexeme_is(&parser->current, "kwargs");
    struct symbol *symbol = parser_symbol(parser, parser_expect_kind(parser, LEXEME_NAME));
    if (is_special && parser->is_in_macro && !symbol->is_assigned)
        job_fail(parser->job, "a macro's '%.*s' is not supported", SHOWN(symbol->name));
    struct node *node = parser_node(parser, NODE_NAME, NULL);
    node->symbol = symbol;
    return node;
}

static struct node *parse_literal(struct parser *parser)
{
    struct value value = parser->current.value;
    parser_advance(parser);
    while (value.kind == KIND_STRING && parser->current.kind == LEXEME_STRING) {
        string_append(parser->job, &value, parser->current.value);
        parser_advance(parser);
    }
    /* Without its store, no rendering can append to it in place. */
    if (value.kind == KIND_STRING) value = value_string(value_text(value), false);
    return parser_constant(parser, value);
}

static struct node *parse_collection(struct parser *parser, enum node_kind kind, const char *closer)
{
    struct node *node = parser_node(parser, kind, NULL), **tail = &node->operands;
    for (bool is_first = true; parser_has_item(parser, is_first, closer); is_first = false) {
        *tail = parser_expression(parser);
        tail = &(*tail)->next;
        if (kind != NODE_DICT) continue;
        parser_expect(parser, ":");
        *tail = parser_expression(parser);
        tail = &(*tail)->next;
    }
    return node;
}

static struct node *parse_primary(struct parser *parser)
{
    enum lexeme_kind kind = parser->current.kind;
    if (kind == LEXEME_NAME) return parse_name(parser);
    if (kind == LEXEME_STRING || kind == LEXEME_NUMBER) return parse_literal(parser);
    if (parser_accept(parser, "[")) return parse_collection(parser, NODE_LIST, "]");
    if (parser_accept(parser, "{")) return parse_collection(parser, NODE_DICT, "}");
    if (!parser_accept(parser, "(")) parser_unexpected(parser, "expression");
    if (parser_accept(parser, ")")) return parser_node(parser, NODE_TUPLE, NULL);
    struct node *node = parser_bare_tuple(parser, parser_expression);
    parser_expect(parser, ")");
    return node;
}

static struct node *parse_argument(struct parser *parser, bool follows_keyword)
{
    if (parser->current.kind == LEXEME_NAME) {
        struct lexeme next = parser_peek(parser);
        if (lexeme_is(&next, "=")) {
            struct symbol *symbol = parser_symbol(parser, parser_expect_kind(parser, LEXEME_NAME));
            parser_advance(parser);
            struct node *node = parser_node(parser, NODE_KEYWORD, parser_expression(parser));
            node->symbol = symbol;
            return node;
        }
    }
    if (parser_accept(parser, "*") || parser_accept(parser, "**"))
        job_fail(parser->job, "unpacking arguments with '*' is not supported");
    if (follows_keyword) parser_unexpected(parser, "name=");
    return parser_expression(parser);
}

/* From after the opening bracket. */
static struct node *parse_arguments(struct parser *parser)
{
    struct node *first = NULL, **tail = &first;
    bool follows_keyword = false;
    while (parser_has_item(parser, !first, ")")) {
        *tail = parse_argument(parser, follows_keyword);
        follows_keyword = (*tail)->kind == NODE_KEYWORD;
        tail = &(*tail)->next;
    }
    return first;
}

static struct node *parse_call(struct parser *parser, struct node *callee)
{
    if (callee->kind == NODE_ATTRIBUTE)
        builtin_require(parser->job, ROLE_METHOD, value_text(callee->value));
    if (callee->kind == NODE_NAME && callee->symbol->first_call_line == 0)
        callee->symbol->first_call_line = callee->line;
    struct node *node = parser_node(parser, NODE_CALL, callee);
    node->operands = parse_arguments(parser);
    return node;
}

static struct node *parse_attribute(struct parser *parser, struct node *subject)
{
    struct node *node = parser_node(parser, NODE_ATTRIBUTE, subject);
    if (parser->current.kind == LEXEME_NUMBER) {
        node->kind = NODE_SUBSCRIPT;
        node->operands = parse_literal(parser);
        return node;
    }
    struct text name = parser_expect_kind(parser, LEXEME_NAME);
    node->value = value_string(name, false);
    node->builtin = builtin_find(parser->job, ROLE_METHOD, name);
    return node;
}

static struct node *parse_slice_bound(struct parser *parser)
{
    bool is_left_out = lexeme_is(&parser->current, ":") || lexeme_is(&parser->current, "]");
    return is_left_out ? parser_constant(parser, value_of_kind(KIND_NONE))
                       : parser_expression(parser);
}

static struct node *parse_subscript(struct parser *parser, struct node *subject)
{
    struct node *node = parser_node(parser, NODE_SUBSCRIPT, subject);
    if (lexeme_is(&parser->current, "]")) parser_unexpected(parser, "expression");
    node->operands = parse_slice_bound(parser);
    if (parser_accept(parser, ":")) {
        node->kind = NODE_SLICE;
        struct node *stop = parse_slice_bound(parser);
        node->operands->next = stop;
        parser_accept(parser, ":");
        stop->next = parse_slice_bound(parser);
    }
    parser_expect(parser, "]");
    return node;
}

struct node *parser_operand(struct parser *parser)
{
    for (struct node *node = parse_primary(parser);;) {
        if (parser_accept(parser, "."))
            node = parse_attribute(parser, node);
        else if (parser_accept(parser, "["))
            node = parse_subscript(parser, node);
        else if (parser_accept(parser, "("))
            node = parse_call(parser, node);
        else
            return node;
    }
}

static struct node *parse_builtin(struct parser *parser, enum builtin_role role,
                                  struct node *subject)
{
    struct text name = parser_expect_kind(parser, LEXEME_NAME);
    struct node *node = parser_node(parser, NODE_FILTER, subject);
    node->builtin = builtin_require(parser->job, role, name);
    return node;
}

/* Checks the name in map('name'), select('name') and the like. */
static void check_delegation(struct parser *parser, const struct node *filter)
{
    struct delegation delegation;
    if (!builtin_delegates(filter->builtin, &delegation)) return;
    const struct node *name = filter->operands;
    for (size_t i = 0; name && i < delegation.position; i++)
        name = name->next;
    if (name && name->kind == NODE_CONSTANT && name->value.kind == KIND_STRING)
        builtin_require(parser->job, delegation.role, value_text(name->value));
}

struct node *parser_filter(struct parser *parser, struct node *subject)
{
    struct node *node = parse_builtin(parser, ROLE_FILTER, subject);
    if (parser_accept(parser, "(")) node->operands = parse_arguments(parser);
    check_delegation(parser, node);
    return node;
}

/* A test may have one argument without brackets, as in `n is divisibleby 3`. */
static bool starts_bare_argument(const struct lexeme *lexeme)
{
    if (lexeme->kind == LEXEME_NAME)
        return !lexeme_is(lexeme, "else") && !lexeme_is(lexeme, "or") && !lexeme_is(lexeme, "and");
    return lexeme->kind == LEXEME_STRING || lexeme->kind == LEXEME_NUMBER ||
           lexeme_is(lexeme, "[") || lexeme_is(lexeme, "{");
}

static struct node *parse_test(struct parser *parser, struct node *subject)
{
    bool is_negated = parser_accept(parser, "not");
    struct node *node = parse_builtin(parser, ROLE_TEST, subject);
    if (parser_accept(parser, "("))
        node->operands = parse_arguments(parser);
    else if (starts_bare_argument(&parser->current))
        node->operands = parser_operand(parser);
    return is_negated ? parser_node(parser, NODE_NOT, node) : node;
}

struct node *parser_filters_and_tests(struct parser *parser, struct node *subject)
{
    for (;;) {
        if (parser_accept(parser, "|"))
            subject = parser_filter(parser, subject);
        else if (parser_accept(parser, "is"))
            subject = parse_test(parser, subject);
        else
            return subject;
    }
}
