#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/parser.h"

static struct node *parse_statements(struct parser *parser);

/* The rest of an opening tag, and the statements up to the word of the tag that ends them. */
static struct node *parse_body(struct parser *parser)
{
    parser_accept(parser, ":");
    parser_expect_kind(parser, LEXEME_BLOCK_CLOSE);
    job_descend(parser->job);
    struct node *body = parse_statements(parser);
    job_ascend(parser->job);
    return body;
}

static struct node *parse_body_in(struct parser *parser, bool is_in_loop)
{
    bool was_in_loop = parser->is_in_loop;
    parser->is_in_loop = is_in_loop;
    struct node *body = parse_body(parser);
    parser->is_in_loop = was_in_loop;
    return body;
}

static struct node *parse_new_name(struct parser *parser, enum node_kind kind)
{
    struct node *node = parser_node(parser, kind, NULL);
    node->symbol = parser_symbol(parser, parser_expect_kind(parser, LEXEME_NAME));
    node->symbol->is_assigned = true;
    return node;
}

/* A name, a namespace's attribute, or targets in brackets. */
static struct node *parse_target(struct parser *parser)
{
    if (parser_accept(parser, "(")) {
        job_descend(parser->job);
        struct node *inner = parser_bare_tuple(parser, parse_target);
        job_ascend(parser->job);
        parser_expect(parser, ")");
        return inner;
    }
    struct node *node = parse_new_name(parser, NODE_NAME);
    if (!parser_accept(parser, ".")) return node;
    node = parser_node(parser, NODE_ATTRIBUTE, node);
    node->value = value_string(parser_expect_kind(parser, LEXEME_NAME), false);
    return node;
}

static struct node *parse_if(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_IF, NULL), **tail = &node->operands;
    do {
        *tail = parser_node(parser, NODE_BRANCH, NULL);
        (*tail)->condition = parser_bare_tuple(parser, parser_expression);
        (*tail)->body = parse_body(parser);
        tail = &(*tail)->next;
    } while (parser_accept(parser, "elif"));
    if (parser_accept(parser, "else")) {
        *tail = parser_node(parser, NODE_BRANCH, NULL);
        (*tail)->body = parse_body(parser);
    }
    parser_expect(parser, "endif");
    return node;
}

static struct node *parse_for(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_FOR, NULL);
    node->symbol = parser_symbol(parser, text_of("loop"));
    node->target = parser_bare_tuple(parser, parse_target);
    parser_expect(parser, "in");
    node->subject = parser_bare_tuple(parser, parser_disjunction);
    if (parser_accept(parser, "if")) node->condition = parser_expression(parser);
    if (parser_accept(parser, "recursive"))
        job_fail(parser->job, "a 'recursive' loop is not supported");
    node->body = parse_body_in(parser, true);
    if (parser_accept(parser, "else")) node->otherwise = parse_body(parser);
    parser_expect(parser, "endfor");
    return node;
}

/* A block as an expression: what it writes, through the filters in its tag. */
static struct node *parse_capture(struct parser *parser, bool starts_with_filter,
                                  const char *end_word)
{
    struct node *capture = parser_node(parser, NODE_CAPTURE, NULL);
    struct node *node = starts_with_filter ? parser_filter(parser, capture) : capture;
    while (parser_accept(parser, "|"))
        node = parser_filter(parser, node);
    capture->body = parse_body_in(parser, false);
    parser_expect(parser, end_word);
    return node;
}

static struct node *parse_set(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_SET, NULL);
    node->target = parser_bare_tuple(parser, parse_target);
    node->subject = parser_accept(parser, "=") ? parser_bare_tuple(parser, parser_expression)
                                               : parse_capture(parser, false, "endset");
    return node;
}

static struct node *parse_macro(struct parser *parser)
{
    struct node *macro = parser_node(parser, NODE_MACRO, NULL), **tail = &macro->operands;
    struct node *node = parser_node(parser, NODE_SET, macro);
    node->target = parse_new_name(parser, NODE_NAME);
    macro->value = value_string(node->target->symbol->name, false);
    parser_expect(parser, "(");
    while (parser_has_item(parser, !macro->operands, ")")) {
        *tail = parse_new_name(parser, NODE_KEYWORD);
        (*tail)->subject = parser_accept(parser, "=")
                               ? parser_expression(parser)
                               : parser_constant(parser, value_undefined((*tail)->symbol->name));
        tail = &(*tail)->next;
    }
    bool was_in_macro = parser->is_in_macro;
    parser->is_in_macro = true;
    macro->body = parse_body_in(parser, false);
    parser->is_in_macro = was_in_macro;
    parser_expect(parser, "endmacro");
    return node;
}

static struct node *parse_jump(struct parser *parser, enum node_kind kind)
{
    if (!parser->is_in_loop)
        job_fail(parser->job, "'%s' is outside a loop", kind == NODE_BREAK ? "break" : "continue");
    return parser_node(parser, kind, NULL);
}

/* From the word of its first tag to that of its last. */
static struct node *parse_block(struct parser *parser)
{
    if (parser_accept(parser, "if")) return parse_if(parser);
    if (parser_accept(parser, "for")) return parse_for(parser);
    if (parser_accept(parser, "set")) return parse_set(parser);
    if (parser_accept(parser, "macro")) return parse_macro(parser);
    if (parser_accept(parser, "break")) return parse_jump(parser, NODE_BREAK);
    if (parser_accept(parser, "continue")) return parse_jump(parser, NODE_CONTINUE);
    if (parser_accept(parser, "filter"))
        return parser_node(parser, NODE_OUTPUT, parse_capture(parser, true, "endfilter"));
    if (parser_accept(parser, "generation"))
        return parser_node(parser, NODE_OUTPUT, parse_capture(parser, false, "endgeneration"));
    struct text word = parser_expect_kind(parser, LEXEME_NAME);
    job_fail(parser->job, "the statement '%.*s' is not supported", SHOWN(word));
}

static bool ends_body(const struct lexeme *word)
{
    return lexeme_is(word, "elif") || lexeme_is(word, "else") ||
           (word->kind == LEXEME_NAME && text_starts_with(word->text, text_of("end")));
}

/* NULL at the end of the template, and at a word that ends a body. */
static struct node *parse_statement(struct parser *parser)
{
    struct lexeme first = parser->current;
    if (first.kind == LEXEME_END) return NULL;
    parser_advance(parser);
    if (first.kind == LEXEME_TEXT)
        return parser_node(parser, NODE_OUTPUT,
                           parser_constant(parser, value_string(first.text, false)));
    if (first.kind == LEXEME_OUTPUT_OPEN) {
        struct node *node = parser_node(parser, NODE_OUTPUT, NULL);
        node->subject = parser_bare_tuple(parser, parser_expression);
        parser_expect_kind(parser, LEXEME_OUTPUT_CLOSE);
        return node;
    }
    if (ends_body(&parser->current)) return NULL;
    struct node *node = parse_block(parser);
    parser_expect_kind(parser, LEXEME_BLOCK_CLOSE);
    return node;
}

static struct node *parse_statements(struct parser *parser)
{
    struct node *first = NULL;
    for (struct node **tail = &first; (*tail = parse_statement(parser));)
        tail = &(*tail)->next;
    return first;
}

/* Variables hold only data, so a name that is called is a function or is set by the template. */
static void check_calls(struct job *job, const struct jinja_template *template)
{
    for (const struct symbol *symbol = template->symbols; symbol; symbol = symbol->next) {
        job->line = symbol->first_call_line;
        if (job->line > 0 && !symbol->is_assigned)
            builtin_require(job, ROLE_FUNCTION, symbol->name);
    }
}

struct jinja_template *parser_template(struct job *job, struct text source)
{
    struct parser parser = {job, lexer_start(job, source),
                            .template = JOB_NEW(job, struct jinja_template, 0)};
    parser_advance(&parser);
    parser.template->body = parse_statements(&parser);
    job->line = parser.current.line;
    if (parser.current.kind != LEXEME_END)
        job_fail(job, "unexpected '%.*s'", SHOWN(parser.current.text));
    check_calls(job, parser.template);
    return parser.template;
}
