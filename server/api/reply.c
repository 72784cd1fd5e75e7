#include "server/api/reply.h"

#include <stdlib.h>

/* A larger buffer is not kept from one step to the next. */
enum { KEPT_OUT_BYTES = 16 * 1024 };
/* Once choices have been given this many shared scores, the next waits for the reply's next turn.
 */
enum { SCORES_PER_TURN = 4096 };

struct choice {
    struct reply *reply;
    struct sequence *sequence; /* while the engine has it */
    struct output output;
    bool has_begun;
    enum finish_reason finish; /* as the client is told it */
    struct choice_record record;
};

/* It lives until its call has ended and the engine has let go of all its sequences. */
struct reply {
    struct replies *replies;
    LIST_ENTRY(reply) link;
    SLIST_ENTRY(reply) news_link;
    bool has_news, is_paused;
    struct call call;
    struct http_producer producer;
    struct request request;
    const struct dialect *dialect;
    struct writer *writer;
    struct buffer out; /* spelled, and not yet given to the connection */
    size_t working_bytes, reserved_bytes;
    struct buffer scores; /* struct token_result: of the prompt last submitted, if it is shared */
    uint64_t queued_ns;
    uint32_t submitted_count, running_count, finished_count;
    struct choice choices[];
};

void replies_init(struct replies *replies, const struct served_model *model)
{
    *replies = (struct replies){.model = model};
    metrics_init(&replies->metrics, model->info->max_model_len);
}

static struct engine *engine_of(const struct reply *reply)
{
    return reply->replies->model->engine;
}

static bool is_open(const struct reply *reply)
{
    return reply->call.connection != NULL;
}

static void free_if_done(struct reply *reply)
{
    if (is_open(reply) || reply->running_count > 0) return;
    LIST_REMOVE(reply, link);
    free(reply);
}

/* After the call has ended: stops what still runs, and frees all that events no longer need. */
static void wind_up(struct reply *reply, enum outcome of_the_unfinished)
{
    metrics_close_choices(&reply->replies->metrics,
                          request_choice_count(&reply->request) - reply->finished_count,
                          of_the_unfinished);
    for (uint32_t i = 0; i < reply->submitted_count; i++) {
        struct choice *choice = &reply->choices[i];
        if (choice->sequence && choice->finish == FINISH_NONE)
            engine_cancel(engine_of(reply), choice->sequence);
        output_free(&choice->output);
    }
    if (reply->writer) reply->dialect->close(reply->writer);
    request_free(&reply->request);
    buffer_free(&reply->scores);
    buffer_free(&reply->out);
    reply->replies->open_count--;
}

static void fail(struct reply *reply, struct refusal refusal)
{
    if (reply->call.is_streaming) {
        reply->dialect->write_stream_error(reply->writer, &refusal, &reply->out);
        call_end_stream(&reply->call, refusal.status, &reply->out);
    } else {
        call_refuse(&reply->call, refusal);
    }
    wind_up(reply, OUTCOME_ERROR);
}

static void count_prompts(const struct reply *reply)
{
    uint32_t group = reply->request.choices_per_prompt;
    for (uint32_t first = 0; first < reply->finished_count; first += group) {
        uint32_t most_tokens = 0;
        for (uint32_t i = first; i < first + group; i++)
            most_tokens = MAX(most_tokens, reply->choices[i].record.reply_tokens);
        metrics_finish_prompt(&reply->replies->metrics, group, most_tokens);
    }
}

static void finish(struct reply *reply)
{
    count_prompts(reply);
    if (reply->call.is_streaming)
        call_end_stream(&reply->call, 200, &reply->out);
    else
        call_respond(&reply->call, 200, &reply->out);
    wind_up(reply, OUTCOME_ABORT);
}

static void advance_choice(struct choice *choice, const struct generation_event *event);

/* Only a prompt's first choice scores it. The others wait for that, and then share its pages. */
static bool borrows_scores(const struct request *request, uint32_t choice)
{
    return request->echo && request->wants_logprobs && choice % request->choices_per_prompt > 0;
}

static size_t score_count(const struct reply *reply)
{
    return reply->scores.length / sizeof(struct token_result);
}

static bool lacks_scores(const struct reply *reply, uint32_t choice)
{
    return score_count(reply) + 1 < prompt_length(request_prompt(&reply->request, choice));
}

static void keep_score(struct choice *choice, const struct token_result *score)
{
    struct reply *reply = choice->reply;
    if (reply->request.choices_per_prompt == 1) return;
    buffer_append(&reply->scores, score, sizeof *score);
    reply->out.failed |= reply->scores.failed;
}

/* Returns their number. */
static size_t give_scores(struct choice *choice)
{
    const struct token_result *scores = (const struct token_result *)choice->reply->scores.data;
    size_t count = score_count(choice->reply);
    for (size_t i = 0; i < count; i++)
        advance_choice(choice,
                       &(struct generation_event){.kind = EVENT_PROMPT_SCORE, .result = scores[i]});
    return count;
}

/* A request has no more sequences in the engine than can run at once, so one with thousands of
 * choices takes turns with later ones. False if memory ran out. */
static bool submit_choices(struct reply *reply)
{
    const struct served_model *model = reply->replies->model;
    size_t given_scores = 0;
    while (!reply->is_paused && reply->submitted_count < request_choice_count(&reply->request) &&
           reply->running_count < model->info->max_num_seqs) {
        uint32_t index = reply->submitted_count;
        bool borrows = borrows_scores(&reply->request, index);
        if (borrows && (lacks_scores(reply, index) || given_scores >= SCORES_PER_TURN)) break;
        reply->submitted_count++;
        struct choice *choice = &reply->choices[index];
        choice->reply = reply;
        if (!output_init(&choice->output, &reply->request, model, index)) return false;
        struct generation generation = request_generation(&reply->request, model, index);
        choice->record = (struct choice_record){.arrival_ns = reply->call.start_ns,
                                                .queued_ns = reply->queued_ns,
                                                .prompt_tokens = generation.prompt_length,
                                                .max_tokens = generation.max_tokens};
        if (borrows) {
            generation.scores_prompt = false;
            given_scores += give_scores(choice);
        } else {
            buffer_free(&reply->scores);
        }
        choice->sequence = engine_submit(model->engine, &generation, choice);
        if (!choice->sequence) return false;
        reply->running_count++;
    }
    return !reply->out.failed;
}

static void set_paused(struct reply *reply, bool is_paused)
{
    if (reply->is_paused == is_paused) return;
    reply->is_paused = is_paused;
    for (uint32_t i = 0; i < reply->submitted_count; i++) {
        struct choice *choice = &reply->choices[i];
        if (choice->sequence && choice->finish == FINISH_NONE)
            engine_pause(engine_of(reply), choice->sequence, is_paused);
    }
}

/* The most that a request takes while it runs, with the engine's copies but without its reply. */
static size_t working_bytes(const struct request *request, const struct engine_info *info)
{
    size_t longest = 0, choices = request_choice_count(request);
    for (uint32_t i = 0; i < request->prompt_count; i++)
        longest = MAX(longest, prompt_length(&request->prompts[i]));
    size_t running = MIN(choices, info->max_num_seqs);
    size_t tokens = MIN(running * longest, request->prompt_tokens * request->choices_per_prompt);
    size_t options =
        request->biases.length + request->stop_tokens.length + request->cache_salt.length;
    size_t scores = borrows_scores(request, 1) ? longest * sizeof(struct token_result) : 0;
    size_t grammar = request->grammar ? grammar_bytes(request->grammar) : 0;
    return request->prompt_bytes + request->repeated_fields.length + grammar + scores +
           tokens * sizeof(uint32_t) + running * options + choices * sizeof(struct choice);
}

static const char *costliest_field(const struct reply *reply)
{
    const struct request *request = &reply->request;
    if (request->expected_reply_bytes > reply->reserved_bytes / 2) return "max_tokens";
    return request->choices_per_prompt > 1 ? "n" : "prompt";
}

/* Takes all that the request should need from the shared budget, before any work is done for it. */
static bool reserve(struct reply *reply, struct refusal *refusal)
{
    if (!reply->writer) return REFUSE_NO_MEMORY(refusal);
    reply->working_bytes = working_bytes(&reply->request, reply->replies->model->info);
    size_t bytes =
        reply->working_bytes + reply->writer->kept_bytes + reply->request.expected_reply_bytes;
    reply->reserved_bytes = bytes;
    if (!http_could_ever_hold(reply->call.connection, bytes))
        return REFUSE(refusal, costliest_field(reply),
                      "the request would hold about %zu bytes, more than this server's "
                      "--max-buffered-bytes: make %s smaller",
                      bytes, costliest_field(reply));
    return http_hold(reply->call.connection, bytes, 0) || REFUSE_NO_MEMORY(refusal);
}

static size_t held_bytes(const struct reply *reply)
{
    return MAX(reply->reserved_bytes, reply->working_bytes + reply->writer->kept_bytes);
}

static void send_news(struct reply *reply)
{
    set_paused(reply, !http_stream_write(reply->call.connection, buffer_text(&reply->out)));
    reply->out.length = 0;
    if (reply->out.capacity > KEPT_OUT_BYTES) buffer_free(&reply->out);
}

/* Ends the reply if it is whole, and otherwise sends what it has and keeps the engine fed. */
static void make_progress(struct reply *reply)
{
    bool is_whole = reply->finished_count == request_choice_count(&reply->request);
    if (is_whole) reply->dialect->write_end(reply->writer, &reply->call.usage, &reply->out);
    if (reply->out.failed || !submit_choices(reply) ||
        !http_overdraw(reply->call.connection, is_whole ? 0 : held_bytes(reply),
                       reply->out.length)) {
        buffer_free(&reply->out);
        fail(reply, refusal_of(503, NO_MEMORY_MESSAGE));
    } else if (is_whole) {
        finish(reply);
    } else if (reply->out.length > 0) {
        send_news(reply);
    }
}

static void on_proceed(struct http_producer *producer)
{
    struct reply *reply = CONTAINER_OF(producer, struct reply, producer);
    set_paused(reply, false);
    make_progress(reply);
    free_if_done(reply);
}

static void on_stop(struct http_producer *producer)
{
    struct reply *reply = CONTAINER_OF(producer, struct reply, producer);
    call_abandon(&reply->call);
    wind_up(reply, OUTCOME_ABORT);
    free_if_done(reply);
}

void replies_start(struct replies *replies, const struct dialect *dialect, struct call *call,
                   struct request *request)
{
    struct reply *reply =
        calloc(1, sizeof *reply + request_choice_count(request) * sizeof(struct choice));
    if (!reply) {
        call_refuse(call, refusal_of(503, NO_MEMORY_MESSAGE));
        request_free(request);
        return;
    }
    reply->replies = replies;
    reply->dialect = dialect;
    reply->call = *call;
    reply->call.usage.prompt_tokens = request->prompt_tokens;
    reply->request = *request;
    *request = (struct request){0};
    reply->producer = (struct http_producer){on_proceed, on_stop};
    http_set_producer(call->connection, &reply->producer);
    LIST_INSERT_HEAD(&replies->all, reply, link);
    replies->open_count++;
    reply->queued_ns = uv_hrtime();
    metrics_open_choices(&replies->metrics, request_choice_count(&reply->request));

    reply->writer = dialect->open(&reply->request, replies->model, call->id);
    struct refusal refusal;
    if (reserve(reply, &refusal))
        make_progress(reply);
    else
        fail(reply, refusal);
    if (is_open(reply) && reply->request.stream) call_begin_stream(&reply->call);
    free_if_done(reply);
}

static void spell(struct reply *reply, const struct output_event *event)
{
    struct call *call = &reply->call;
    if (event->role == ROLE_REPLY && call->usage.completion_tokens++ == 0)
        call->first_token_ns = uv_hrtime();
    call->usage.reasoning_tokens += event->section == SECTION_REASONING;
    reply->dialect->write_event(reply->writer, event, &call->usage, &reply->out);
}

static void begin_choice(struct choice *choice, const struct generation_event *event)
{
    struct reply *reply = choice->reply;
    choice->has_begun = true;
    if ((choice - reply->choices) % reply->request.choices_per_prompt == 0)
        reply->call.usage.cached_tokens += event->cached_tokens;
    if (!reply->request.echo) return;
    struct output_event echo = output_echo(&choice->output);
    spell(reply, &echo);
}

static void advance_choice(struct choice *choice, const struct generation_event *event)
{
    struct reply *reply = choice->reply;
    if (!choice->has_begun) begin_choice(choice, event);
    struct output_event next = output_next(&choice->output, event);
    spell(reply, &next);
    if (next.role == ROLE_REPLY)
        metrics_count_token(&reply->replies->metrics, &choice->record, uv_hrtime());
    reply->out.failed |= output_ran_out_of_memory(&choice->output);
    if (next.finish == FINISH_NONE) return;
    choice->finish = next.finish;
    reply->finished_count++;
    /* The engine does not know about stop strings, or a limit of one tool call. */
    if (event->finish == FINISH_NONE) engine_cancel(engine_of(reply), choice->sequence);
}

static void take_event(struct choice *choice, const struct generation_event *event)
{
    if (event->kind == EVENT_PROMPT_SCORE) keep_score(choice, &event->result);
    if (event->finish == FINISH_NOT_FINITE)
        fail(choice->reply, refusal_of(500, "the model's logits for this request are not finite"));
    else if (event->finish == FINISH_GRAMMAR_STUCK)
        fail(choice->reply, refusal_of(400, "the reply cannot go on within its schema: that is too "
                                            "ambiguous, or this model's tokens cannot spell it"));
    else if (event->finish == FINISH_ENGINE_FAILED)
        fail(choice->reply, refusal_of(503, "the engine has failed"));
    else
        advance_choice(choice, event);
}

static void on_event(const struct generation_event *event)
{
    struct choice *choice = event->owner;
    struct reply *reply = choice->reply;
    if (!reply->has_news) SLIST_INSERT_HEAD(&reply->replies->with_news, reply, news_link);
    reply->has_news = true;
    if (event->kind == EVENT_FINISH) {
        choice->sequence = NULL;
        reply->running_count--;
    }
    if (is_open(reply) && choice->finish == FINISH_NONE) take_event(choice, event);
    if (event->kind == EVENT_FINISH && choice->finish != FINISH_NONE)
        metrics_finish_choice(&reply->replies->metrics, &choice->record, choice->finish,
                              event->first_step_ns, uv_hrtime());
}

void replies_advance(struct replies *replies)
{
    engine_take_events(replies->model->engine, on_event);
    while (!SLIST_EMPTY(&replies->with_news)) {
        struct reply *reply = SLIST_FIRST(&replies->with_news);
        SLIST_REMOVE_HEAD(&replies->with_news, news_link);
        reply->has_news = false;
        if (is_open(reply)) make_progress(reply);
        free_if_done(reply);
    }
}

void replies_fail_all(struct replies *replies, struct refusal refusal)
{
    for (struct reply *reply = LIST_FIRST(&replies->all), *next; reply; reply = next) {
        next = LIST_NEXT(reply, link);
        if (is_open(reply)) fail(reply, refusal);
        free_if_done(reply);
    }
}
