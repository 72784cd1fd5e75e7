/* A recursive descent parser with the grammar of Jinja. A mistake fails the job. */
#pragma once

#include "model/chat/jinja/lexer.h"
#include "model/chat/jinja/syntax.h"

struct parser {
    struct job *job;
    struct lexer lexer;
    struct lexeme current;
    struct jinja_template *template;
    bool is_in_loop, is_in_macro;
};

/* parser.c */
void parser_advance(struct parser *parser);
/* The token after the current one. */
struct lexeme parser_peek(const struct parser *parser);
/* Whether the token is this name or sign. */
bool lexeme_is(const struct lexeme *lexeme, const char *spelling);
/* Moves past the current token if it is this name or sign. */
bool parser_accept(struct parser *parser, const char *spelling);
void parser_expect(struct parser *parser, const char *spelling);
/* Moves past a token of this kind, and returns its text. */
struct text parser_expect_kind(struct parser *parser, enum lexeme_kind kind);
_Noreturn void parser_unexpected(struct parser *parser, const char *expected);
/* For a loop over items with commas between them. Moves past a comma or `closer`. */
bool parser_has_item(struct parser *parser, bool is_first, const char *closer);
/* A node on the line of the token that was last moved past. */
struct node *parser_node(struct parser *parser, enum node_kind kind, struct node *subject);
struct node *parser_constant(struct parser *parser, struct value value);
struct symbol *parser_symbol(struct parser *parser, struct text name);

/* parse_operators.c */
struct node *parser_expression(struct parser *parser);
/* An expression that stops before `if`. */
struct node *parser_disjunction(struct parser *parser);
/* One item, or a tuple of them without brackets. */
struct node *parser_bare_tuple(struct parser *parser, struct node *(*item)(struct parser *));

/* parse_operands.c: a literal, name or bracket with its attributes, subscripts and calls. */
struct node *parser_operand(struct parser *parser);
/* One filter, from its name on. */
struct node *parser_filter(struct parser *parser, struct node *subject);
/* Any filters and tests that follow. */
struct node *parser_filters_and_tests(struct parser *parser, struct node *subject);

/* parse_statements.c */
struct jinja_template *parser_template(struct job *job, struct text source);
