#include "tests/scheduler/simulation.h"

#include <stdlib.h>
#include <string.h>

#include "tests/scheduler/audit.h"

void client_init(struct client *client, uint64_t seed, uint32_t prompt_length, uint32_t max_tokens)
{
    *client = (struct client){.request = {
                                  .prompt = client->tokens,
                                  .prompt_length = prompt_length,
                                  .max_tokens = max_tokens,
                                  .sampling = {.key = seed, .repetition_penalty = 1},
                                  .biases = client->biases,
                                  .stop_tokens = client->stop_tokens,
                              }};
    for (uint32_t i = 0; i < prompt_length; i++)
        client->tokens[i] = random_bits(seed, i) % FAKE_VOCAB_SIZE;
}

void client_share(struct client *client, const struct client *earlier, uint32_t token_count)
{
    memcpy(client->tokens, earlier->tokens, token_count * sizeof *client->tokens);
}

void client_constrain(struct client *client, uint32_t tokens_until_stuck)
{
    uint64_t key = client->request.sampling.key;
    client->grammar = (struct grammar){key, tokens_until_stuck, key % 3 * MASK_BUDGET_STEPS / 2};
    client->request.grammar = &client->grammar;
}

static bool stops_on(const struct client *client, uint32_t token)
{
    for (uint32_t i = 0; i < client->request.stop_token_count; i++)
        if (client->stop_tokens[i] == token) return true;
    return false;
}

static uint32_t expected_biases(const struct client *client, struct logit_bias *biases)
{
    uint32_t count = 0;
    for (uint32_t token = 0; token < FAKE_VOCAB_SIZE; token++) {
        if (client->token_count < client->request.min_tokens && stops_on(client, token)) {
            biases[count++] = (struct logit_bias){token, -INFINITY};
            continue;
        }
        for (uint32_t i = 0; i < client->request.bias_count; i++)
            if (client->biases[i].token == token) biases[count++] = client->biases[i];
    }
    return count;
}

/* What the row at `position` must answer. Positions come in rising order. */
static struct token_result expected_result(struct client *client, uint32_t position)
{
    const struct generation *request = &client->request;
    for (; client->digested <= position; client->digested++)
        client->digest = random_bits(client->digest, client->tokens[client->digested]);
    struct logit_bias biases[2 * CLIENT_MAX_LISTED];
    struct step_output output = {.wants_logprobs = request->wants_logprobs,
                                 .top_count = request->top_count};
    uint32_t mask[FAKE_MASK_WORDS];
    if (position + 1 < request->prompt_length) {
        output.target = client->tokens[position + 1];
    } else {
        output.target = TOKEN_TO_SAMPLE;
        output.sampling = request->sampling;
        output.bias_count = expected_biases(client, biases);
        output.has_mask = request->grammar != NULL;
    }
    if (output.has_mask) assert_int_equal(fake_grammar_mask(&client->grammar, mask), MASK_WRITTEN);
    return fake_answer(fake_digest_finish(client->digest, request->prompt_length,
                                          sampling_has_penalties(&request->sampling)),
                       &output, biases, output.has_mask ? mask : NULL);
}

static uint32_t scores_due(const struct client *client)
{
    return client->request.scores_prompt ? client->request.prompt_length - 1 : 0;
}

static void check_score(struct client *client, const struct generation_event *event)
{
    assert_true(client->score_count < scores_due(client));
    struct token_result want = expected_result(client, client->score_count++);
    assert_memory_equal(&event->result, &want, sizeof want);
    assert_int_equal(event->finish, FINISH_NONE);
}

static void check_token(struct client *client, const struct generation_event *event)
{
    const struct generation *request = &client->request;
    assert_int_equal(client->score_count, scores_due(client));
    assert_int_equal(client->announced, FINISH_NONE);
    assert_true(client->token_count < request->max_tokens);
    struct token_result want =
        expected_result(client, request->prompt_length - 1 + client->token_count);
    assert_memory_equal(&event->result, &want, sizeof want);
    client->tokens[request->prompt_length + client->token_count] = want.chosen.token;
    if (request->grammar) fake_grammar_advance(&client->grammar, want.chosen.token);
    if (++client->token_count == request->max_tokens) client->announced = FINISH_LENGTH;
    if (stops_on(client, want.chosen.token)) client->announced = FINISH_STOP;
    assert_int_equal(event->finish, client->announced);
}

static enum finish_reason expected_finish(const struct client *client)
{
    const struct generation *request = &client->request;
    bool is_scored = client->score_count == scores_due(client);
    if (client->announced != FINISH_NONE) return client->announced;
    if (is_scored && request->max_tokens == 0) return FINISH_LENGTH;
    uint32_t next_row = is_scored ? request->prompt_length - 1 : client->score_count;
    if (client->tokens[next_row] == FAKE_POISON_TOKEN) return FINISH_NOT_FINITE;
    bool is_stuck = is_scored && request->grammar && client->grammar.tokens_until_stuck == 0;
    return is_stuck ? FINISH_GRAMMAR_STUCK : FINISH_NONE;
}

static void check_finish(struct client *client, const struct generation_event *event)
{
    enum finish_reason want = expected_finish(client);
    bool is_cut_short = event->finish == FINISH_ENGINE_FAILED ||
                        (client->cancelled && event->finish == FINISH_CANCELLED);
    assert_int_not_equal(event->finish, FINISH_NONE);
    if (!is_cut_short || client->announced != FINISH_NONE) assert_int_equal(event->finish, want);
    client->finish = event->finish;
    sequence_release(client->sequence);
    free(client->sequence);
    client->sequence = NULL;
}

static void check_event(void *context, struct sequence *sequence,
                        const struct generation_event *event)
{
    struct simulation *simulation = context;
    struct client *client = event->owner;
    assert_ptr_equal(sequence, client->sequence);
    assert_true(event->cached_tokens < client->request.prompt_length);
    client->cached_tokens = event->cached_tokens;
    if (event->kind == EVENT_PROMPT_SCORE) check_score(client, event);
    if (event->kind == EVENT_TOKEN) check_token(client, event);
    if (event->kind == EVENT_FINISH) check_finish(client, event);
    simulation->unfinished_count -= event->kind == EVENT_FINISH;
}

void simulation_init(struct simulation *simulation, struct scheduler_limits limits,
                     uint32_t steps_in_flight)
{
    *simulation = (struct simulation){.steps_in_flight = steps_in_flight};
    assert_true(scheduler_init(&simulation->scheduler, &limits, FAKE_VOCAB_SIZE, 0,
                               (struct event_sink){check_event, simulation}));
    fake_device_init(&simulation->device, &limits);
    for (size_t i = 0; i < MAX_STEPS_IN_FLIGHT; i++)
        simulation->results[i] = calloc(limits.max_rows, sizeof(struct token_result));
}

void simulation_release(struct simulation *simulation)
{
    const struct scheduler *scheduler = &simulation->scheduler;
    assert_int_equal(simulation->unfinished_count, 0);
    assert_int_equal(kv_available_pages(&scheduler->cache), scheduler->limits.page_count);
    assert_int_equal(kv_free_slots(&scheduler->cache), scheduler->limits.max_sequences);
    scheduler_release(&simulation->scheduler);
    fake_device_release(&simulation->device);
    for (size_t i = 0; i < MAX_STEPS_IN_FLIGHT; i++)
        free(simulation->results[i]);
}

void simulation_add(struct simulation *simulation, struct client *client)
{
    client->sequence = malloc(sizeof *client->sequence);
    assert_true(sequence_init(client->sequence, &client->request, client));
    simulation->unfinished_count++;
    scheduler_add(&simulation->scheduler, client->sequence);
}

void simulation_cancel(struct simulation *simulation, struct client *client)
{
    client->cancelled = true;
    if (client->sequence) scheduler_cancel(&simulation->scheduler, client->sequence);
}

void simulation_pause(struct simulation *simulation, struct client *client, bool paused)
{
    client->paused = paused;
    if (client->sequence) scheduler_pause(&simulation->scheduler, client->sequence, paused);
}

const struct step *simulation_step(struct simulation *simulation)
{
    struct scheduler *scheduler = &simulation->scheduler;
    const struct step *step = scheduler_plan(scheduler);
    if (step) {
        fake_device_run(&simulation->device, step,
                        simulation->results[simulation->planned_steps++ % MAX_STEPS_IN_FLIGHT]);
        simulation->planned_rows += step->row_count;
    }
    audit(scheduler);
    if (scheduler->steps_in_flight >= (step ? simulation->steps_in_flight : 1))
        scheduler_commit(scheduler,
                         simulation->results[simulation->committed_steps++ % MAX_STEPS_IN_FLIGHT]);
    return step;
}

void simulation_drain(struct simulation *simulation)
{
    while (simulation->unfinished_count > 0) {
        bool was_busy = simulation->scheduler.steps_in_flight > 0;
        assert_true(simulation_step(simulation) || was_busy);
    }
}
