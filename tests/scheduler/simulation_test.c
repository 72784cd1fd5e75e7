/* Seeded runs of arrivals, cancels and pauses against tiny pools. */
#include "tests/scheduler/simulation.h"

enum { SEED_COUNT = 600, CLIENT_COUNT = 30 };

struct tally {
    uint64_t preemptions, finishes[FINISH_ENGINE_FAILED + 1];
};

/* No window, alternating, Gemma 3's 22 window layers and 4 full ones, or all window. */
static struct kv_layout roll_layout(struct dice *dice)
{
    static const struct kv_layout layouts[] = {
        {24, 1, 1, 0}, {12, 2, 1, 0}, {4, 7, 1, 0}, {32, 1, 0, 0}};
    struct kv_layout layout = layouts[dice_between(dice, 0, COUNT_OF(layouts) - 1)];
    layout.window = dice_one_in(dice, 2)
                        ? dice_between(dice, 1, 100)
                        : dice_between(dice, 1, 3) * SLUICE_PAGE_TOKENS + dice_between(dice, 0, 2);
    return layout;
}

static struct scheduler_limits roll_limits(struct dice *dice)
{
    struct scheduler_limits limits = {.max_sequences = dice_between(dice, 1, 10)};
    limits.max_rows = limits.max_sequences + dice_between(dice, 0, dice_one_in(dice, 2) ? 4 : 150);
    limits.max_context = dice_between(dice, 2, 200);
    limits.layout = roll_layout(dice);
    limits.page_count = (uint32_t)kv_footprint(&limits.layout, limits.max_context) +
                        dice_between(dice, 0, 8 * limits.layout.table_count);
    return limits;
}

/* Stop tokens and biases come from the same few ids, so that they repeat and overlap. */
static void roll_token_lists(struct dice *dice, struct client *client)
{
    struct generation *request = &client->request;
    request->stop_token_count = dice_one_in(dice, 2) ? dice_between(dice, 1, CLIENT_MAX_LISTED) : 0;
    request->bias_count = dice_between(dice, 0, CLIENT_MAX_LISTED);
    for (uint32_t i = 0; i < CLIENT_MAX_LISTED; i++) {
        client->stop_tokens[i] = dice_between(dice, 0, CLIENT_MAX_LISTED + 1);
        client->biases[i] = (struct logit_bias){CLIENT_MAX_LISTED - i, dice_float(dice, 100)};
    }
}

static void roll_client(struct dice *dice, struct client *client, uint32_t max_context)
{
    uint32_t longest = dice_one_in(dice, 2) ? max_context : MIN(max_context, 8);
    uint32_t prompt_length = dice_between(dice, 1, longest), room = max_context - prompt_length;
    client_init(client, random_bits(dice->seed, dice->count++), prompt_length,
                dice_one_in(dice, 4) ? room : dice_between(dice, 0, room));
    struct generation *request = &client->request;
    if (dice_one_in(dice, 8)) request->max_tokens = dice_between(dice, 0, MIN(room, 1));
    if (dice_one_in(dice, 3)) request->min_tokens = dice_between(dice, 0, request->max_tokens);
    if (dice_one_in(dice, 3)) request->sampling.frequency_penalty = 1;
    request->wants_logprobs = dice_one_in(dice, 2);
    request->scores_prompt = request->wants_logprobs && dice_one_in(dice, 2);
    request->top_count = request->wants_logprobs ? dice_between(dice, 0, MAX_TOP_LOGPROBS) : 0;
    if (dice_one_in(dice, 10))
        client->prompt[dice_between(dice, 0, prompt_length - 1)] = FAKE_POISON_TOKEN;
    roll_token_lists(dice, client);
}

static void disturb(struct dice *dice, struct simulation *simulation, struct client *client)
{
    if (dice_one_in(dice, 25)) simulation_cancel(simulation, client);
    if (dice_one_in(dice, client->paused ? 1 : 3))
        simulation_pause(simulation, client, !client->paused);
}

static void run_seed(uint64_t seed, struct tally *tally)
{
    static struct client clients[CLIENT_COUNT];
    struct dice dice = {.seed = seed};
    struct scheduler_limits limits = roll_limits(&dice);
    struct simulation simulation;
    simulation_init(&simulation, limits, dice_between(&dice, 1, MAX_STEPS_IN_FLIGHT));

    uint32_t steps_per_arrival = dice_between(&dice, 1, 30);
    for (uint32_t arrived = 0; arrived < CLIENT_COUNT; simulation_step(&simulation)) {
        if (arrived > 0) disturb(&dice, &simulation, &clients[dice_between(&dice, 0, arrived - 1)]);
        if (!dice_one_in(&dice, steps_per_arrival)) continue;
        roll_client(&dice, &clients[arrived], limits.max_context);
        simulation_add(&simulation, &clients[arrived++]);
    }
    if (dice_one_in(&dice, 10)) scheduler_abort(&simulation.scheduler, FINISH_ENGINE_FAILED);
    for (uint32_t i = 0; i < CLIENT_COUNT; i++)
        simulation_pause(&simulation, &clients[i], false);
    simulation_drain(&simulation);

    tally->preemptions += simulation.scheduler.preemption_count;
    for (uint32_t i = 0; i < CLIENT_COUNT; i++)
        tally->finishes[clients[i].finish]++;
    simulation_release(&simulation);
}

static void every_request_gets_exactly_its_own_events_and_returns_its_pages(void **state)
{
    uint64_t *seed = *state;
    struct tally tally = {0};
    for (*seed = 0; *seed < SEED_COUNT; ++*seed)
        run_seed(*seed, &tally);
    assert_true(tally.preemptions > SEED_COUNT);
    for (int reason = FINISH_STOP; reason <= FINISH_ENGINE_FAILED; reason++)
        assert_true(tally.finishes[reason] > SEED_COUNT / 10);
}

int main(void)
{
    uint64_t seed = 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(
        every_request_gets_exactly_its_own_events_and_returns_its_pages, &seed)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (failures) print_error("stopped at seed %llu\n", (unsigned long long)seed);
    return failures;
}
