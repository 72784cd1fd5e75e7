#include "model/chat/reply/parser.h"

bool reply_needs_parser(const struct reply_plan *plan)
{
    return reply_form_is_harmony(plan->form) || plan->form->has_think_tags ||
           reply_plan_calls(plan) != CALLS_NONE;
}

static bool is_harmony(const struct reply_parser *parser)
{
    return reply_form_is_harmony(parser->form);
}

struct reply_parser reply_parser_start(const struct reply_plan *plan)
{
    struct reply_parser parser = {.form = plan->form};
    if (is_harmony(&parser))
        parser.harmony = harmony_parser_start(plan);
    else
        parser.tagged = tagged_parser_start(plan);
    return parser;
}

void reply_parser_free(struct reply_parser *parser)
{
    if (is_harmony(parser))
        harmony_parser_free(&parser->harmony);
    else
        tagged_parser_free(&parser->tagged);
}

enum marker_kind reply_parser_marker_of(const struct reply_parser *parser, uint32_t token)
{
    const struct marker *markers = parser->form->markers;
    enum marker_kind kind = 0;
    while (kind < MARKER_COUNT && (markers[kind].text.length == 0 || markers[kind].token != token))
        kind++;
    return kind;
}

static void pass_byte(struct reply_parser *parser, char byte, struct pieces *out)
{
    if (is_harmony(parser))
        harmony_parser_add_byte(&parser->harmony, byte, out);
    else
        tagged_parser_add_byte(&parser->tagged, byte, out);
}

static void pass_spelled_as_text(struct reply_parser *parser, struct pieces *out)
{
    for (size_t i = 0; i < parser->spelled_length; i++)
        pass_byte(parser, parser->spelled[i], out);
    parser->spelled_length = 0;
}

void reply_parser_add_marker(struct reply_parser *parser, enum marker_kind kind, struct pieces *out)
{
    pass_spelled_as_text(parser, out);
    if (is_harmony(parser))
        harmony_parser_add_marker(&parser->harmony, kind, out);
    else
        tagged_parser_add_marker(&parser->tagged, kind, out);
}

/* Every marker has a '<' as its first byte and nowhere else, so a match never has to go back. */
static void spell(struct reply_parser *parser, char byte, struct pieces *out)
{
    if (byte == '<') pass_spelled_as_text(parser, out);
    parser->spelled[parser->spelled_length++] = byte;
    struct text spelled = {parser->spelled, parser->spelled_length};
    for (enum marker_kind kind = 0; kind < MARKER_COUNT; kind++) {
        const struct marker *marker = &parser->form->markers[kind];
        if (marker->token != MARKER_HAS_NO_TOKEN || !text_starts_with(marker->text, spelled))
            continue;
        if (spelled.length < marker->text.length) return;
        parser->spelled_length = 0;
        reply_parser_add_marker(parser, kind, out);
        return;
    }
    pass_spelled_as_text(parser, out);
}

void reply_parser_add_text(struct reply_parser *parser, struct text text, struct pieces *out)
{
    for (size_t i = 0; i < text.length; i++) {
        if (parser->spelled_length > 0 || text.data[i] == '<')
            spell(parser, text.data[i], out);
        else
            pass_byte(parser, text.data[i], out);
    }
}

void reply_parser_finish(struct reply_parser *parser, bool is_cut, struct pieces *out)
{
    pass_spelled_as_text(parser, out);
    if (is_harmony(parser))
        harmony_parser_finish(&parser->harmony, is_cut, out);
    else
        tagged_parser_finish(&parser->tagged, is_cut, out);
}

enum section reply_parser_section(const struct reply_parser *parser)
{
    return is_harmony(parser) ? harmony_parser_section(&parser->harmony)
                              : tagged_parser_section(&parser->tagged);
}

bool reply_parser_ran_out_of_memory(const struct reply_parser *parser)
{
    return is_harmony(parser) ? harmony_parser_failed(&parser->harmony)
                              : tagged_parser_failed(&parser->tagged);
}
