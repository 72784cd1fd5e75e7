#include "server/api/output.h"

#include <stdlib.h>

bool output_init(struct output *output, const struct request *request,
                 const struct served_model *model, uint32_t choice)
{
    *output = (struct output){.request = request, .model = model, .choice = choice};
    if (request->stops.count == 0) return true;
    output->matched = calloc(request->stops.count, sizeof *output->matched);
    return output->matched != NULL;
}

void output_free(struct output *output)
{
    buffer_free(&output->text);
    free(output->matched);
    output->matched = NULL;
}

/* Appends the characters that `bytes` complete to the text, and counts them. */
static void decode(struct output *output, struct text bytes, bool is_last)
{
    size_t start = output->text.length;
    utf8_decode(&output->decoder, bytes, &output->text);
    if (is_last) utf8_finish(&output->decoder, &output->text);
    struct text all = buffer_text(&output->text);
    output->characters +=
        utf8_count_characters((struct text){all.data + start, all.length - start});
}

/* The echo's text goes out whole, so its tokens are decoded only to find their offsets. */
static struct output_event echo_token(struct output *output, enum token_role role)
{
    const struct prompt *prompt = request_prompt(output->request, output->choice);
    uint32_t index = output->echoed_tokens++;
    struct output_event event = {
        .choice = output->choice,
        .role = role,
        .token = prompt_ids(prompt)[index],
        .text_offset = MIN(output->characters, output->echo_characters),
    };
    if (index >= prompt->added_count)
        decode(output, served_model_token_bytes(output->model, event.token), false);
    output->text.length = 0;
    return event;
}

struct output_event output_echo(struct output *output)
{
    struct text text = buffer_text(&request_prompt(output->request, output->choice)->text);
    output->echo_characters = utf8_count_characters(text);
    struct output_event event = echo_token(output, ROLE_PROMPT_START);
    event.text = text;
    return event;
}

static struct text shown_bytes(const struct output *output, const struct generation_event *event)
{
    const struct request *request = output->request;
    uint32_t token = event->result.chosen.token;
    if ((event->finish == FINISH_STOP && !request->include_stop_text) ||
        (request->skip_special_tokens && served_model_is_special(output->model, token)))
        return text_of("");
    return served_model_token_bytes(output->model, token);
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

static struct text give_out_text(struct output *output, bool is_last)
{
    const struct request *request = output->request;
    size_t held = is_last || request->include_stop_text
                      ? 0
                      : stop_strings_undecided(&request->stops, output->matched);
    output->given_bytes = output->text.length - held;
    return (struct text){buffer_text(&output->text).data, output->given_bytes};
}

static struct output_event continue_reply(struct output *output,
                                          const struct generation_event *from_engine)
{
    if (output->reply_tokens == 0) {
        output->decoder = (struct utf8_decoder){0};
        output->characters = output->echo_characters;
    }
    struct output_event event = {
        .choice = output->choice,
        .text_offset = output->characters,
        .finish = from_engine->finish,
    };
    struct text bytes = text_of("");
    if (from_engine->kind == EVENT_TOKEN) {
        output->reply_tokens++;
        event.role = ROLE_REPLY;
        event.token = from_engine->result.chosen.token;
        event.is_own_stop_token =
            event.finish == FINISH_STOP && is_own_stop_token(output->request, event.token);
        bytes = shown_bytes(output, from_engine);
    }
    buffer_remove_front(&output->text, output->given_bytes);
    size_t start = output->text.length;
    decode(output, bytes, event.finish != FINISH_NONE);
    cut_at_stop_string(output, start, &event);
    event.text = give_out_text(output, event.finish != FINISH_NONE);
    return event;
}

struct output_event output_next(struct output *output, const struct generation_event *event)
{
    struct output_event next = event->kind == EVENT_PROMPT_SCORE ? echo_token(output, ROLE_PROMPT)
                                                                 : continue_reply(output, event);
    if (next.role != ROLE_NO_TOKEN && output->request->wants_logprobs) next.scores = &event->result;
    return next;
}
