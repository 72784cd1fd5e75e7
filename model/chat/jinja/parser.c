#include "model/chat/jinja/parser.h"

#include "model/chat/jinja/builtin.h"

void parser_advance(struct parser *parser)
{
    unsigned line = parser->current.line;
    parser->current = lexer_next(&parser->lexer);
    parser->job->line = line;
}

struct lexeme parser_peek(const struct parser *parser)
{
    struct parser ahead = *parser;
    parser_advance(&ahead);
    return ahead.current;
}

bool lexeme_is(const struct lexeme *lexeme, const char *spelling)
{
    return (lexeme->kind == LEXEME_NAME || lexeme->kind == LEXEME_SIGN) &&
           text_equal(lexeme->text, text_of(spelling));
}

bool parser_accept(struct parser *parser, const char *spelling)
{
    if (!lexeme_is(&parser->current, spelling)) return false;
    parser_advance(parser);
    return true;
}

void parser_unexpected(struct parser *parser, const char *expected)
{
    parser->job->line = parser->current.line;
    if (parser->current.kind == LEXEME_END)
        job_fail(parser->job, "expected '%s', but the template ends", expected);
    job_fail(parser->job, "expected '%s', not '%.*s'", expected, SHOWN(parser->current.text));
}

void parser_expect(struct parser *parser, const char *spelling)
{
    if (!parser_accept(parser, spelling)) parser_unexpected(parser, spelling);
}

struct text parser_expect_kind(struct parser *parser, enum lexeme_kind kind)
{
    struct text text = parser->current.text;
    if (parser->current.kind != kind)
        parser_unexpected(parser, kind == LEXEME_OUTPUT_CLOSE  ? "}}"
                                  : kind == LEXEME_BLOCK_CLOSE ? "%}"
                                                               : "name");
    parser_advance(parser);
    return text;
}

bool parser_has_item(struct parser *parser, bool is_first, const char *closer)
{
    if (is_first || parser_accept(parser, ",")) return !parser_accept(parser, closer);
    parser_expect(parser, closer);
    return false;
}

struct node *parser_node(struct parser *parser, enum node_kind kind, struct node *subject)
{
    return JOB_NEW(parser->job, struct node, .kind = kind, .line = parser->job->line,
                   .subject = subject);
}

struct node *parser_constant(struct parser *parser, struct value value)
{
    struct node *node = parser_node(parser, NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

struct symbol *parser_symbol(struct parser *parser, struct text name)
{
    struct jinja_template *template = parser->template;
    for (struct symbol *symbol = template->symbols; symbol; symbol = symbol->next) {
        job_spend_bytes(parser->job, name.length);
        if (text_equal(symbol->name, name)) return symbol;
    }
    template->symbols =
        JOB_NEW(parser->job, struct symbol, name, template->symbol_count,
                builtin_find(parser->job, ROLE_FUNCTION, name), .next = template->symbols);
    template->symbol_count++;
    return template->symbols;
}
