/* Seeded runs of arrivals, shared prefixes, grammars, cancels and pauses against tiny pools.
 *
 *   simulation_test [REQUESTS] */
#include "tests/scheduler/simulation.h"

#include <inttypes.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
enum { DEFAULT_REQUESTS = 20000 };
#else
enum { DEFAULT_REQUESTS = 100000 };
#endif
enum { CLIENT_COUNT = 40 };

struct campaign {
    uint64_t seed, seed_count;
    uint64_t steps, preemptions, hits, finishes[FINISH_ENGINE_FAILED + 1];
};

/* Half of the windows end on or beside the end of a page. */
static struct kv_layout roll_layout(struct dice *dice)
{
    uint32_t window = dice_between(dice, 1, 3) * PAGE;
    window = dice_one_in(dice, 2) ? dice_between(dice, 1, window)
                                  : dice_between(dice, window, window + 2);
    struct kv_layout layouts[] = {ALL_FULL, ALTERNATING(window), MOSTLY_WINDOW(window),
                                  ALL_WINDOW(window)};
    return layouts[dice_between(dice, 0, COUNT_OF(layouts) - 1)];
}

static struct scheduler_limits roll_limits(struct dice *dice)
{
    struct scheduler_limits limits = {.max_sequences = dice_between(dice, 1, 10)};
    limits.max_rows = limits.max_sequences + dice_between(dice, 0, dice_one_in(dice, 4) ? 4 : 150);
    limits.max_context = dice_between(dice, dice_one_in(dice, 8) ? 2 : 150, 300);
    limits.layout = roll_layout(dice);
    if (dice_one_in(dice, 32)) { /* long enough for fallbacks */
        limits.layout = ALTERNATING(dice_between(dice, 2, PAGE + 1));
        limits.max_context = dice_between(dice, 20 * PAGE, 36 * PAGE);
    }
    uint32_t spare_blocks = dice_one_in(dice, 3) ? 40 : 8;
    limits.page_count = (uint32_t)kv_footprint(&limits.layout, limits.max_context) +
                        dice_between(dice, 0, spare_blocks * limits.layout.table_count);
    limits.caches_prefixes = !dice_one_in(dice, 8);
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
    uint32_t longest = dice_one_in(dice, 8) ? MIN(max_context, 8) : max_context;
    uint32_t prompt_length = dice_between(dice, 1, longest), room = max_context - prompt_length;
    client_init(client, random_bits(dice->seed, dice->count++), prompt_length,
                dice_one_in(dice, 8)
                    ? room
                    : dice_between(dice, 0, dice_one_in(dice, 4) ? room : MIN(room, 40)));
    struct generation *request = &client->request;
    if (dice_one_in(dice, 8)) request->max_tokens = dice_between(dice, 0, MIN(room, 1));
    if (dice_one_in(dice, 3)) request->min_tokens = dice_between(dice, 0, request->max_tokens);
    if (dice_one_in(dice, 3)) request->sampling.frequency_penalty = 1;
    request->wants_logprobs = dice_one_in(dice, 2);
    request->scores_prompt = request->wants_logprobs && dice_one_in(dice, 3);
    request->top_count = request->wants_logprobs ? dice_between(dice, 0, MAX_TOP_LOGPROBS) : 0;
    if (dice_one_in(dice, 25))
        client->tokens[dice_between(dice, 0, prompt_length - 1)] = FAKE_POISON_TOKEN;
    if (dice_one_in(dice, 4)) request->priority = (int64_t)dice_between(dice, 0, 2) - 1;
    if (dice_one_in(dice, 8)) request->cache_salt = (struct text){"salt", dice_between(dice, 3, 4)};
    roll_token_lists(dice, client);
}

static void disturb(struct dice *dice, struct simulation *simulation, struct client *client)
{
    if (dice_one_in(dice, 80)) simulation_cancel(simulation, client);
    if (dice_one_in(dice, client->paused ? 1 : 3))
        simulation_pause(simulation, client, !client->paused);
}

/* A next turn, a fork or a repeat. Some differ in one token and then agree again. */
static void roll_sharing(struct dice *dice, struct client *client, const struct client *earlier)
{
    uint32_t length =
        MIN(client->request.prompt_length, earlier->request.prompt_length + earlier->token_count);
    client_share(client, earlier, dice_one_in(dice, 3) ? dice_between(dice, 0, length) : length);
    if (dice_one_in(dice, 8)) client->tokens[dice_between(dice, 0, length - 1)] = 0;
}

static void run_seed(struct campaign *campaign)
{
    static struct client clients[CLIENT_COUNT];
    struct dice dice = {.seed = campaign->seed};
    struct scheduler_limits limits = roll_limits(&dice);
    struct simulation simulation;
    simulation_init(&simulation, limits, dice_between(&dice, 1, MAX_STEPS_IN_FLIGHT));

    uint32_t steps_per_arrival = dice_between(&dice, 1, 30);
    /* A grammar keeps steps from overlapping, so half of the runs have none. */
    bool has_grammars = dice_one_in(&dice, 2);
    for (uint32_t arrived = 0; arrived < CLIENT_COUNT;) {
        if (arrived > 0) disturb(&dice, &simulation, &clients[dice_between(&dice, 0, arrived - 1)]);
        if (dice_one_in(&dice, steps_per_arrival)) {
            roll_client(&dice, &clients[arrived], limits.max_context);
            if (has_grammars && dice_one_in(&dice, 3))
                client_constrain(&clients[arrived], dice_between(&dice, 0, 100));
            if (arrived > 0 && !dice_one_in(&dice, 8))
                roll_sharing(&dice, &clients[arrived],
                             &clients[dice_between(&dice, MAX(arrived, 4) - 4, arrived - 1)]);
            simulation_add(&simulation, &clients[arrived++]);
            if (dice_one_in(&dice, 2)) continue;
        }
        simulation_step(&simulation);
    }
    if (dice_one_in(&dice, 10)) scheduler_abort(&simulation.scheduler, FINISH_ENGINE_FAILED);
    for (uint32_t i = 0; i < CLIENT_COUNT; i++)
        simulation_pause(&simulation, &clients[i], false);
    simulation_drain(&simulation);

    campaign->steps += simulation.planned_steps;
    campaign->preemptions += simulation.scheduler.preemption_count;
    for (uint32_t i = 0; i < CLIENT_COUNT; i++) {
        campaign->finishes[clients[i].finish]++;
        campaign->hits += clients[i].cached_tokens > 0;
    }
    simulation_release(&simulation);
}

static void every_request_gets_exactly_its_own_events_and_returns_its_pages(void **state)
{
    struct campaign *campaign = *state;
    for (; campaign->seed < campaign->seed_count; campaign->seed++)
        run_seed(campaign);
    print_message("%" PRIu64 " requests, %" PRIu64 " steps, %" PRIu64 " hits, %" PRIu64
                  " preemptions\n",
                  campaign->seed_count * CLIENT_COUNT, campaign->steps, campaign->hits,
                  campaign->preemptions);
    assert_true(campaign->preemptions > campaign->seed_count &&
                campaign->hits > campaign->seed_count);
    for (int reason = FINISH_STOP; reason <= FINISH_ENGINE_FAILED; reason++)
        assert_true(campaign->finishes[reason] > campaign->seed_count / 10);
}

int main(int argc, char **argv)
{
    uint64_t requests = argc > 1 ? strtoull(argv[1], NULL, 10) : DEFAULT_REQUESTS;
    struct campaign campaign = {.seed_count = DIVIDE_UP(requests, CLIENT_COUNT)};
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(
        every_request_gets_exactly_its_own_events_and_returns_its_pages, &campaign)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (failures) print_error("stopped at seed %" PRIu64 "\n", campaign.seed);
    return failures;
}
