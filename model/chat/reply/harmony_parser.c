#include "model/chat/reply/harmony_parser.h"

#include <ctype.h>

static const char RECIPIENT[] = "to=", FUNCTIONS[] = "functions.";

struct harmony_parser harmony_parser_start(const struct reply_plan *plan)
{
    return (struct harmony_parser){
        .plan = plan,
        .state = plan->start == REPLY_STARTS_FRESH ? HARMONY_BETWEEN_MESSAGES : HARMONY_IN_BODY,
        .body = PIECE_TEXT,
        .latest = PIECE_ARGUMENTS,
        .body_is_empty = true,
    };
}

/* Headers */

struct header {
    bool is_analysis;
    struct text recipient;
    struct text stray; /* from the first word that has no place in a header */
};

static struct text after(struct text text, size_t count)
{
    return (struct text){text.data + count, text.length - count};
}

static struct text without_leading_space(struct text text)
{
    while (text.length > 0 && isspace((unsigned char)text.data[0]))
        text = after(text, 1);
    return text;
}

static struct text first_word(struct text text)
{
    size_t length = 0;
    while (length < text.length && !isspace((unsigned char)text.data[length]))
        length++;
    return (struct text){text.data, length};
}

/* False if it is not a word of headers. Of several channels the last counts. */
static bool read_word(struct header *header, struct text word)
{
    if (text_starts_with(word, text_of(RECIPIENT))) {
        struct text name = after(word, strlen(RECIPIENT));
        bool is_role = text_equal(name, text_of("assistant")) || text_equal(name, text_of("user"));
        if (!is_role && header->recipient.length == 0) header->recipient = name;
        return true;
    }
    bool is_analysis = text_equal(word, text_of("analysis"));
    if (is_analysis || text_equal(word, text_of("commentary")) ||
        text_equal(word, text_of("final"))) {
        header->is_analysis = is_analysis;
        return true;
    }
    return text_equal(word, text_of("assistant")) || text_equal(word, text_of("json"));
}

/* If no <|message|> ended it, the model has gone on to the body at the first stray word. */
static struct header read_header(struct text rest, bool is_whole)
{
    struct header header = {0};
    while ((rest = without_leading_space(rest)).length > 0) {
        struct text word = first_word(rest);
        if (!read_word(&header, word) && !is_whole) break;
        rest = after(rest, word.length);
    }
    header.stray = rest;
    return header;
}

/* Bodies */

static void add_to_body(struct harmony_parser *parser, struct text text, struct pieces *out)
{
    if (parser->body == PIECE_ARGUMENTS) {
        for (size_t i = 0; i < text.length; i++)
            call_draft_add_argument_byte(&parser->call, text.data[i], out);
        return;
    }
    if (text.length == 0) return;
    if (parser->body_is_empty && parser->latest == parser->body)
        pieces_add(out, parser->body, text_of("\n"));
    parser->body_is_empty = false;
    parser->latest = parser->body;
    pieces_add(out, parser->body, text);
}

static void begin_body(struct harmony_parser *parser, struct header header, struct pieces *out)
{
    struct text name = header.recipient;
    if (text_starts_with(name, text_of(FUNCTIONS))) name = after(name, strlen(FUNCTIONS));
    bool is_call = name.length > 0 && parser->plan->functions;
    if (is_call) buffer_append_text(&parser->call.name, name);
    parser->state = HARMONY_IN_BODY;
    parser->channel = header.is_analysis ? PIECE_REASONING : PIECE_TEXT;
    parser->body = is_call ? PIECE_ARGUMENTS : parser->channel;
    parser->body_is_empty = true;
    add_to_body(parser, header.stray, out);
    parser->header.length = 0;
}

static void give_up_on_header(struct harmony_parser *parser, struct pieces *out)
{
    struct text text = buffer_text(&parser->header);
    bool is_header = parser->state == HARMONY_IN_HEADER;
    begin_body(parser, is_header ? read_header(text, false) : (struct header){.stray = text}, out);
}

/* More than a header's word that was cut short. */
static bool has_stray_text(const struct harmony_parser *parser)
{
    return read_header(buffer_text(&parser->header), false).stray.length > strlen("commentary");
}

static void end_message(struct harmony_parser *parser, bool is_cut, struct pieces *out)
{
    if (parser->state == HARMONY_IN_HEADER && (!is_cut || has_stray_text(parser)))
        give_up_on_header(parser, out);
    if (parser->state == HARMONY_IN_BODY && parser->body == PIECE_ARGUMENTS) {
        struct call_draft *call = &parser->call;
        if (is_cut ? call_draft_cut(call, out) : call_draft_complete(call, out)) {
            parser->latest = PIECE_ARGUMENTS;
        } else {
            parser->body = parser->channel;
            add_to_body(parser, buffer_text(&call->arguments), out);
        }
        parser->has_failed |= call_draft_failed(call);
        call_draft_free(call);
    }
    parser->state = HARMONY_BETWEEN_MESSAGES;
    parser->header.length = 0;
}

/* Input */

void harmony_parser_add_byte(struct harmony_parser *parser, char byte, struct pieces *out)
{
    if (parser->state == HARMONY_IN_BODY) {
        add_to_body(parser, (struct text){&byte, 1}, out);
        return;
    }
    buffer_append(&parser->header, &byte, 1);
    if (parser->header.length > MAX_HEADER_BYTES && isascii((unsigned char)byte)) {
        give_up_on_header(parser, out);
    } else if (parser->state == HARMONY_BETWEEN_MESSAGES) {
        /* With no marker before it, only a recipient begins a header. */
        struct text start = without_leading_space(buffer_text(&parser->header));
        if (text_equal(start, text_of(RECIPIENT)))
            parser->state = HARMONY_IN_HEADER;
        else if (!text_starts_with(text_of(RECIPIENT), start))
            give_up_on_header(parser, out);
    }
}

void harmony_parser_add_marker(struct harmony_parser *parser, enum marker_kind kind,
                               struct pieces *out)
{
    if (kind == MARKER_END || kind == MARKER_CALL || kind == MARKER_RETURN) {
        end_message(parser, false, out);
        return;
    }
    bool is_in_body = parser->state == HARMONY_IN_BODY;
    /* A grammar knows of no other way out of a body, and the two must agree. */
    if (is_in_body && (parser->plan->has_grammar || kind == MARKER_MESSAGE)) return;
    if (is_in_body && kind == MARKER_CONSTRAIN) return;
    if (is_in_body || kind == MARKER_START) end_message(parser, false, out);
    parser->state = HARMONY_IN_HEADER;
    if (kind == MARKER_MESSAGE)
        begin_body(parser, read_header(buffer_text(&parser->header), true), out);
    else
        buffer_append_text(&parser->header, text_of(" "));
}

void harmony_parser_finish(struct harmony_parser *parser, bool is_cut, struct pieces *out)
{
    if (parser->state == HARMONY_BETWEEN_MESSAGES && !is_cut &&
        without_leading_space(buffer_text(&parser->header)).length > 0)
        give_up_on_header(parser, out);
    end_message(parser, is_cut, out);
}

enum section harmony_parser_section(const struct harmony_parser *parser)
{
    if (parser->state != HARMONY_IN_BODY || parser->call.is_released) return SECTION_OTHER;
    return parser->body == PIECE_REASONING ? SECTION_REASONING : SECTION_TEXT;
}

bool harmony_parser_failed(const struct harmony_parser *parser)
{
    return parser->has_failed || parser->header.failed || call_draft_failed(&parser->call);
}

void harmony_parser_free(struct harmony_parser *parser)
{
    buffer_free(&parser->header);
    call_draft_free(&parser->call);
}
