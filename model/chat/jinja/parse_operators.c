/* Expressions, from the operators that bind loosest to those that bind tightest. */
#include "model/chat/jinja/parser.h"

enum level { LEVEL_COMPARISON, LEVEL_SUM, LEVEL_CONCATENATION, LEVEL_PRODUCT, LEVEL_POWER };

static const struct {
    const char *spelling;
    enum level level;
    enum operation operation;
} operators[] = {
    {"==", LEVEL_COMPARISON, OPERATION_EQUAL},
    {"!=", LEVEL_COMPARISON, OPERATION_NOT_EQUAL},
    {"<", LEVEL_COMPARISON, OPERATION_LESS},
    {"<=", LEVEL_COMPARISON, OPERATION_LESS_OR_EQUAL},
    {">", LEVEL_COMPARISON, OPERATION_GREATER},
    {">=", LEVEL_COMPARISON, OPERATION_GREATER_OR_EQUAL},
    {"in", LEVEL_COMPARISON, OPERATION_IN},
    {"not", LEVEL_COMPARISON, OPERATION_NOT_IN},
    {"+", LEVEL_SUM, OPERATION_ADD},
    {"-", LEVEL_SUM, OPERATION_SUBTRACT},
    {"~", LEVEL_CONCATENATION, OPERATION_CONCATENATE},
    {"*", LEVEL_PRODUCT, OPERATION_MULTIPLY},
    {"/", LEVEL_PRODUCT, OPERATION_DIVIDE},
    {"//", LEVEL_PRODUCT, OPERATION_FLOOR_DIVIDE},
    {"%", LEVEL_PRODUCT, OPERATION_MODULO},
    {"**", LEVEL_POWER, OPERATION_POWER},
};

static bool accept_operator(struct parser *parser, enum level level, enum operation *operation)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (operators[i].level != level || !parser_accept(parser, operators[i].spelling)) continue;
        *operation = operators[i].operation;
        if (*operation == OPERATION_NOT_IN) parser_expect(parser, "in");
        return true;
    }
    return false;
}

static struct node *parse_signed(struct parser *parser)
{
    bool is_negative = parser_accept(parser, "-");
    if (!is_negative && !parser_accept(parser, "+")) return parser_operand(parser);
    job_descend(parser->job);
    struct node *node = parser_node(parser, NODE_SIGN, parse_signed(parser));
    node->value = value_integer(is_negative ? -1 : 1);
    job_ascend(parser->job);
    return node;
}

static struct node *parse_arithmetic(struct parser *parser, enum level level)
{
    if (level > LEVEL_POWER) return parser_filters_and_tests(parser, parse_signed(parser));
    struct node *node = parse_arithmetic(parser, level + 1);
    for (enum operation operation; accept_operator(parser, level, &operation);) {
        node = parser_node(parser, NODE_ARITHMETIC, node);
        node->operation = operation;
        node->operands = parse_arithmetic(parser, level + 1);
    }
    return node;
}

static struct node *parse_comparison(struct parser *parser)
{
    struct node *first = parse_arithmetic(parser, LEVEL_SUM), *links = NULL, **tail = &links;
    for (enum operation operation; accept_operator(parser, LEVEL_COMPARISON, &operation);) {
        *tail = parser_node(parser, NODE_LINK, parse_arithmetic(parser, LEVEL_SUM));
        (*tail)->operation = operation;
        tail = &(*tail)->next;
    }
    if (!links) return first;
    struct node *node = parser_node(parser, NODE_COMPARISON, first);
    node->operands = links;
    return node;
}

static struct node *parse_negation(struct parser *parser)
{
    if (!parser_accept(parser, "not")) return parse_comparison(parser);
    job_descend(parser->job);
    struct node *node = parser_node(parser, NODE_NOT, parse_negation(parser));
    job_ascend(parser->job);
    return node;
}

static struct node *parse_conjunction(struct parser *parser)
{
    struct node *node = parse_negation(parser);
    while (parser_accept(parser, "and")) {
        node = parser_node(parser, NODE_AND, node);
        node->operands = parse_negation(parser);
    }
    return node;
}

struct node *parser_disjunction(struct parser *parser)
{
    struct node *node = parse_conjunction(parser);
    while (parser_accept(parser, "or")) {
        node = parser_node(parser, NODE_OR, node);
        node->operands = parse_conjunction(parser);
    }
    return node;
}

struct node *parser_expression(struct parser *parser)
{
    job_descend(parser->job);
    struct node *node = parser_disjunction(parser);
    while (parser_accept(parser, "if")) {
        node = parser_node(parser, NODE_CHOICE, node);
        node->condition = parser_disjunction(parser);
        node->otherwise = parser_accept(parser, "else")
                              ? parser_expression(parser)
                              : parser_constant(parser, value_undefined(text_of("else")));
    }
    job_ascend(parser->job);
    return node;
}

static bool ends_tuple(const struct lexeme *lexeme)
{
    return lexeme->kind == LEXEME_OUTPUT_CLOSE || lexeme->kind == LEXEME_BLOCK_CLOSE ||
           lexeme_is(lexeme, ")");
}

struct node *parser_bare_tuple(struct parser *parser, struct node *(*item)(struct parser *))
{
    struct node *last = item(parser);
    if (!lexeme_is(&parser->current, ",")) return last;
    struct node *tuple = parser_node(parser, NODE_TUPLE, NULL);
    tuple->operands = last;
    while (parser_accept(parser, ",") && !ends_tuple(&parser->current)) {
        last->next = item(parser);
        last = last->next;
    }
    return tuple;
}
