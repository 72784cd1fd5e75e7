#include "server/api/output.h"

#include <stdlib.h>

bool output_init(struct output *output, const struct request *request,
                 const struct served_model *model, uint32_t choice)
{
    *output = (struct output){.request = request, .model = model, .choice = choice};
    output->detokenizer = detokenizer_start(model->tokenizer, true);
    output->has_parser = reply_needs_parser(&request->plan);
    if (output->has_parser) output->parser = reply_parser_start(&request->plan);
    if (request->stops.count == 0) return true;
    output->matched = calloc(request->stops.count, sizeof *output->matched);
    return output->matched != NULL;
}

void output_free(struct output *output)
{
    buffer_free(&output->text);
    free(output->matched);
    pieces_free(&output->given);
    if (output->has_parser) reply_parser_free(&output->parser);
    buffer_free(&output->decoded);
    pieces_free(&output->parsed);
    *output = (struct output){0};
}

bool output_ran_out_of_memory(const struct output *output)
{
    return output->text.failed || output->decoded.failed || pieces_failed(&output->given) ||
           pieces_failed(&output->parsed) ||
           (output->has_parser && reply_parser_ran_out_of_memory(&output->parser));
}

/* The echo's text goes out whole, with its first token. */
static struct output_event echo_token(struct output *output, enum token_role role)
{
    const struct prompt *prompt = request_prompt(output->request, output->choice);
    uint32_t index = output->echoed_tokens++;
    return (struct output_event){
        .choice = output->choice,
        .pieces = &output->given,
        .role = role,
        .token = prompt_ids(prompt)[index],
        .text_offset = ((const uint32_t *)prompt->offsets.data)[index],
    };
}

struct output_event output_echo(struct output *output)
{
    struct text text = buffer_text(&request_prompt(output->request, output->choice)->text);
    output->echo_characters = utf8_count_characters(text);
    struct output_event event = echo_token(output, ROLE_PROMPT_START);
    event.text = text;
    return event;
}

static bool is_shown(const struct output *output, const struct generation_event *event)
{
    const struct request *request = output->request;
    if (event->kind != EVENT_TOKEN || (event->finish == FINISH_STOP && !request->include_stop_text))
        return false;
    return !request->skip_special_tokens ||
           !served_model_is_special(output->model, event->result.chosen.token);
}

static void restart_stop_search(struct output *output)
{
    if (output->matched)
        memset(output->matched, 0, output->request->stops.count * sizeof *output->matched);
}

/* Adds the event's token to the text, and returns where the search for stop strings goes on. */
static size_t decode(struct output *output, const struct generation_event *from_engine,
                     struct output_event *event)
{
    struct detokenizer *detokenizer = &output->detokenizer;
    size_t searched = output->text.length, start = searched, offset = detokenizer->characters;
    if (is_shown(output, from_engine)) {
        start = detokenizer_next(detokenizer, event->token, &output->text);
        offset = detokenizer->token_offset;
    }
    event->text_offset = output->echo_characters + offset;
    if (event->finish != FINISH_NONE) {
        size_t last_start = detokenizer_finish(detokenizer, &output->text);
        start = MIN(start, last_start);
    }
    if (start == searched || !output->matched) return start;
    restart_stop_search(output); /* text that had been searched was rewritten */
    return 0;
}

static bool is_own_stop_token(const struct request *request, uint32_t token)
{
    const uint32_t *tokens = (const uint32_t *)request->stop_tokens.data;
    for (uint32_t i = 0; i < request->own_stop_token_count; i++)
        if (tokens[i] == token) return true;
    return false;
}

/* Searches the text from `start`. At the first stop string, cuts the text and ends the event. */
static void cut_at_stop_string(struct output *output, size_t start, struct output_event *event)
{
    const struct request *request = output->request;
    if (request->stops.count == 0) return;
    for (size_t i = start; i < output->text.length; i++) {
        const struct stop_string *stop =
            stop_strings_advance(&request->stops, output->matched, output->text.data[i]);
        if (!stop || output->reply_tokens <= request->min_tokens) continue;
        output->text.length = i + 1 - (request->include_stop_text ? 0 : stop->text.length);
        event->finish = FINISH_STOP;
        event->stop_string = stop->text;
        return;
    }
}

static size_t undecided_bytes(const struct output *output)
{
    const struct request *request = output->request;
    return request->include_stop_text ? 0
                                      : stop_strings_undecided(&request->stops, output->matched);
}

static void give_out_text(struct output *output, size_t held_bytes)
{
    size_t count = output->text.length - held_bytes;
    pieces_add(&output->given, PIECE_TEXT, (struct text){buffer_text(&output->text).data, count});
    buffer_remove_front(&output->text, count);
}

/* A reply that is all text. Stop strings are also found in bytes that are not settled. */

static void continue_plainly(struct output *output, const struct generation_event *from_engine,
                             struct output_event *event)
{
    cut_at_stop_string(output, decode(output, from_engine, event), event);
    bool is_settled = detokenizer_unsettled_bytes(&output->detokenizer) == 0;
    give_out_text(output, event->finish != FINISH_NONE ? 0
                          : is_settled                 ? undecided_bytes(output)
                                                       : output->text.length);
    if (pieces_count(&output->given) > 0) event->text = pieces_get(&output->given, 0).text;
}

/* A reply that is parsed */

static void parse_token(struct output *output, const struct generation_event *from_engine,
                        struct output_event *event)
{
    struct reply_parser *parser = &output->parser;
    struct detokenizer *detokenizer = &output->detokenizer;
    enum marker_kind marker =
        event->role == ROLE_REPLY ? reply_parser_marker_of(parser, event->token) : MARKER_COUNT;
    bool is_text = marker == MARKER_COUNT && is_shown(output, from_engine);
    if (is_text) detokenizer_next(detokenizer, event->token, &output->decoded);
    if (marker != MARKER_COUNT || event->finish != FINISH_NONE) {
        detokenizer_finish(detokenizer, &output->decoded);
        *detokenizer = detokenizer_start(output->model->tokenizer, true);
    }
    if (output->decoded.failed) return;
    size_t settled = output->decoded.length - detokenizer_unsettled_bytes(detokenizer);
    reply_parser_add_text(parser, (struct text){output->decoded.data, settled}, &output->parsed);
    buffer_remove_front(&output->decoded, settled);
    event->section = is_text ? reply_parser_section(parser) : SECTION_OTHER;
    if (marker != MARKER_COUNT) reply_parser_add_marker(parser, marker, &output->parsed);
    if (event->finish != FINISH_NONE)
        reply_parser_finish(parser, event->finish == FINISH_LENGTH, &output->parsed);
}

/* False if the piece ends the reply. */
static bool pass_on(struct output *output, struct piece piece, struct output_event *event)
{
    if (piece.kind == PIECE_TEXT) {
        size_t start = output->text.length;
        buffer_append_text(&output->text, piece.text);
        cut_at_stop_string(output, start, event);
        return event->stop_string.length == 0;
    }
    give_out_text(output, 0);
    restart_stop_search(output);
    pieces_add(&output->given, piece.kind, piece.text);
    if (piece.kind == PIECE_CALL) output->last_call_is_whole = false;
    if (piece.kind != PIECE_CALL_END) return true;
    output->last_call_is_whole = true;
    if (output->request->plan.allows_one_call) event->finish = FINISH_STOP;
    return !output->request->plan.allows_one_call;
}

static void continue_parsing(struct output *output, const struct generation_event *from_engine,
                             struct output_event *event)
{
    pieces_clear(&output->parsed);
    parse_token(output, from_engine, event);
    for (size_t i = 0; i < pieces_count(&output->parsed); i++)
        if (!pass_on(output, pieces_get(&output->parsed, i), event)) break;
    if (output->text.failed) return;
    give_out_text(output, event->finish == FINISH_NONE ? undecided_bytes(output) : 0);
    event->ends_in_calls = event->finish == FINISH_STOP && output->last_call_is_whole;
}

static struct output_event continue_reply(struct output *output,
                                          const struct generation_event *from_engine)
{
    struct output_event event = {.choice = output->choice,
                                 .pieces = &output->given,
                                 .text = text_of(""),
                                 .finish = from_engine->finish};
    if (from_engine->kind == EVENT_TOKEN) {
        output->reply_tokens++;
        event.role = ROLE_REPLY;
        event.token = from_engine->result.chosen.token;
        event.is_own_stop_token =
            event.finish == FINISH_STOP && is_own_stop_token(output->request, event.token);
    }
    pieces_clear(&output->given);
    if (output->has_parser)
        continue_parsing(output, from_engine, &event);
    else
        continue_plainly(output, from_engine, &event);
    return event;
}

struct output_event output_next(struct output *output, const struct generation_event *event)
{
    struct output_event next = event->kind == EVENT_PROMPT_SCORE ? echo_token(output, ROLE_PROMPT)
                                                                 : continue_reply(output, event);
    if (next.role != ROLE_NO_TOKEN && output->request->wants_logprobs) next.scores = &event->result;
    return next;
}
