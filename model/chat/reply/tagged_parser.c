#include "model/chat/reply/tagged_parser.h"

#include <ctype.h>

struct tagged_parser tagged_parser_start(const struct reply_plan *plan)
{
    static const enum tagged_state FIRST_STATES[] = {
        [REPLY_STARTS_FRESH] = TAGGED_AT_START,
        [REPLY_STARTS_IN_REASONING] = TAGGED_IN_REASONING,
        [REPLY_STARTS_IN_ANSWER] = TAGGED_BEFORE_ANSWER,
    };
    return (struct tagged_parser){
        .plan = plan,
        .state = FIRST_STATES[plan->start],
        .follows_tag = plan->start == REPLY_STARTS_IN_REASONING,
        .call.known_names = reply_plan_calls(plan) == CALLS_BARE ? plan->functions : NULL,
    };
}

static void pass_tag(struct tagged_parser *parser, enum tagged_state state)
{
    parser->state = state;
    parser->follows_tag = true;
    parser->held.length = 0;
}

static enum piece_kind kind_of_text(const struct tagged_parser *parser)
{
    return parser->state == TAGGED_IN_REASONING ? PIECE_REASONING : PIECE_TEXT;
}

static void give_out_held(struct tagged_parser *parser, struct pieces *out)
{
    pieces_add(out, kind_of_text(parser), buffer_text(&parser->held));
    parser->held.length = 0;
    parser->follows_tag = false;
}

static void hold_space(struct tagged_parser *parser, char byte)
{
    /* After a tag, only the indentation of the first line is kept. */
    if (parser->follows_tag && byte == '\n')
        parser->held.length = 0;
    else
        buffer_append(&parser->held, &byte, 1);
}

static void settle_call(struct tagged_parser *parser, enum call_progress progress,
                        struct pieces *out)
{
    if (progress == CALL_UNFINISHED) return;
    if (progress == CALL_FINISHED) {
        pass_tag(parser, TAGGED_AFTER_CALL);
    } else {
        give_out_held(parser, out);
        pieces_add(out, PIECE_TEXT, buffer_text(&parser->call.source));
        parser->state = TAGGED_IN_ANSWER;
    }
    parser->has_failed |= call_object_failed(&parser->call);
    call_object_free(&parser->call);
}

static bool opens_call(const struct tagged_parser *parser, char byte)
{
    if (byte != '{' || parser->state == TAGGED_IN_REASONING || parser->state == TAGGED_IN_ANSWER)
        return false;
    return parser->state == TAGGED_BEFORE_CALL || parser->state == TAGGED_AFTER_CALL ||
           reply_plan_calls(parser->plan) == CALLS_BARE;
}

void tagged_parser_add_byte(struct tagged_parser *parser, char byte, struct pieces *out)
{
    if (opens_call(parser, byte)) parser->state = TAGGED_IN_CALL;
    if (parser->state == TAGGED_IN_CALL) {
        settle_call(parser, call_object_add(&parser->call, byte, out), out);
        return;
    }
    /* Models separate calls, and close one brace too many. */
    bool trails_call =
        parser->state == TAGGED_AFTER_CALL && (byte == ';' || byte == ',' || byte == '}');
    bool precedes_no_tag =
        parser->state == TAGGED_IN_ANSWER && reply_plan_calls(parser->plan) != CALLS_TAGGED;
    if (trails_call || (isspace((unsigned char)byte) && !precedes_no_tag)) {
        hold_space(parser, byte);
        return;
    }
    if (parser->state != TAGGED_IN_REASONING) parser->state = TAGGED_IN_ANSWER;
    give_out_held(parser, out);
    pieces_add(out, kind_of_text(parser), (struct text){&byte, 1});
}

static bool may_open_call(const struct tagged_parser *parser)
{
    const struct reply_plan *plan = parser->plan;
    if (parser->state == TAGGED_IN_REASONING || parser->state == TAGGED_IN_CALL) return false;
    return reply_plan_calls(plan) == CALLS_TAGGED &&
           !(plan->answers_in_json && parser->state == TAGGED_IN_ANSWER);
}

void tagged_parser_add_marker(struct tagged_parser *parser, enum marker_kind kind,
                              struct pieces *out)
{
    struct text tag = parser->plan->form->markers[kind].text;
    if (kind == MARKER_PYTHON_TAG && parser->state == TAGGED_AT_START) {
        parser->state = TAGGED_BEFORE_ANSWER;
        return;
    }
    if (parser->state == TAGGED_IN_CALL && !parser->call.is_in_string)
        settle_call(parser, call_object_end(&parser->call, false, out), out);
    if (kind == MARKER_THINK && parser->state == TAGGED_AT_START) {
        pass_tag(parser, TAGGED_IN_REASONING);
    } else if ((kind == MARKER_THINK_END && parser->state == TAGGED_IN_REASONING) ||
               (kind == MARKER_TOOL_CALL_END && parser->state == TAGGED_AFTER_CALL)) {
        pass_tag(parser, TAGGED_BEFORE_ANSWER);
    } else if (kind == MARKER_TOOL_CALL && may_open_call(parser)) {
        if (parser->state == TAGGED_BEFORE_CALL) give_out_held(parser, out);
        buffer_append_text(&parser->held, tag);
        parser->state = TAGGED_BEFORE_CALL;
        parser->follows_tag = false;
    } else {
        for (size_t i = 0; i < tag.length; i++)
            tagged_parser_add_byte(parser, tag.data[i], out);
    }
}

void tagged_parser_finish(struct tagged_parser *parser, bool is_cut, struct pieces *out)
{
    /* A call that is cut before its name is not malformed, and has said nothing. Only a bare one
     * that was not demanded may have been an answer. */
    bool drops_cut_call =
        is_cut && (reply_plan_calls(parser->plan) == CALLS_TAGGED || parser->plan->must_call);
    if (parser->state == TAGGED_IN_CALL) {
        enum call_progress progress = call_object_end(&parser->call, is_cut, out);
        settle_call(parser, drops_cut_call ? CALL_FINISHED : progress, out);
    }
    if (parser->state == TAGGED_BEFORE_CALL && drops_cut_call) return;
    if (!parser->follows_tag) give_out_held(parser, out);
}

enum section tagged_parser_section(const struct tagged_parser *parser)
{
    if (parser->state == TAGGED_IN_REASONING) return SECTION_REASONING;
    bool is_in_call = parser->state == TAGGED_IN_CALL;
    return (is_in_call ? parser->call.draft.is_released : parser->follows_tag) ? SECTION_OTHER
                                                                               : SECTION_TEXT;
}

bool tagged_parser_failed(const struct tagged_parser *parser)
{
    return parser->has_failed || parser->held.failed || call_object_failed(&parser->call);
}

void tagged_parser_free(struct tagged_parser *parser)
{
    buffer_free(&parser->held);
    call_object_free(&parser->call);
}
