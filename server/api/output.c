#include "server/api/output.h"

#include <stdlib.h>

bool output_init(struct output *output, const struct request *request,
                 const struct served_model *model, uint32_t choice)
{
    *output = (struct output){.request = request, .model = model, .choice = choice};
    output->detokenizer = detokenizer_start(model->tokenizer, true);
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

/* The echo's text goes out whole, with its first token. */
static struct output_event echo_token(struct output *output, enum token_role role)
{
    const struct prompt *prompt = request_prompt(output->request, output->choice);
    uint32_t index = output->echoed_tokens++;
    return (struct output_event){
        .choice = output->choice,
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
    /* Text that had been searched was rewritten. */
    memset(output->matched, 0, output->request->stops.count * sizeof *output->matched);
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

static struct text give_out_text(struct output *output, bool is_last)
{
    const struct request *request = output->request;
    size_t held = is_last || request->include_stop_text
                      ? 0
                      : stop_strings_undecided(&request->stops, output->matched);
    if (!is_last && detokenizer_unsettled_bytes(&output->detokenizer)) held = output->text.length;
    output->given_bytes = output->text.length - held;
    return (struct text){buffer_text(&output->text).data, output->given_bytes};
}

static struct output_event continue_reply(struct output *output,
                                          const struct generation_event *from_engine)
{
    struct output_event event = {.choice = output->choice, .finish = from_engine->finish};
    if (from_engine->kind == EVENT_TOKEN) {
        output->reply_tokens++;
        event.role = ROLE_REPLY;
        event.token = from_engine->result.chosen.token;
        event.is_own_stop_token =
            event.finish == FINISH_STOP && is_own_stop_token(output->request, event.token);
    }
    buffer_remove_front(&output->text, output->given_bytes);
    size_t start = decode(output, from_engine, &event);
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
