/* What the prefix cache finds, under each layout. The simulation checks every key on the way. */
#include "tests/scheduler/simulation.h"

enum { WINDOW = 128, SLOTS = 8, ROWS = 100, CONTEXT = 2048, ROOMY = 4 * CONTEXT / PAGE };

struct rig {
    struct simulation simulation;
    struct kv_layout layout;
    uint32_t steps_in_flight;
    uint64_t seed;
};

/* The pool could hold `blocks` in every table. */
static void start(struct rig *rig, uint32_t blocks)
{
    uint32_t pages = blocks * rig->layout.table_count;
    uint32_t context = MIN(CONTEXT, kv_longest_context(&rig->layout, pages));
    simulation_init(&rig->simulation,
                    (struct scheduler_limits){SLOTS, ROWS, context, pages, rig->layout, true},
                    rig->steps_in_flight);
}

static void prepare(struct rig *rig, struct client *client, const struct client *earlier,
                    uint32_t shared, uint32_t prompt_length, uint32_t max_tokens)
{
    client_init(client, rig->seed++, prompt_length, max_tokens);
    if (!earlier) return;
    client_share(client, earlier, shared);
    client->tokens[shared] = (earlier->tokens[shared] + 1) % FAKE_VOCAB_SIZE;
}

/* Returns the tokens that it found cached. */
static uint32_t run(struct rig *rig, struct client *client)
{
    simulation_add(&rig->simulation, client);
    simulation_drain(&rig->simulation);
    return client->cached_tokens;
}

/* Sends as many new tokens as would fill `blocks`, in prompts that keep all their windows. */
static void churn(struct rig *rig, uint32_t blocks)
{
    for (uint32_t done = 0; done < blocks; done += WINDOW / PAGE) {
        struct client client;
        prepare(rig, &client, NULL, 0, WINDOW, 1);
        run(rig, &client);
    }
}

/* Long prompts, which pass many windows and keep few. */
static void flush_passed_windows(struct rig *rig)
{
    struct client client;
    for (uint32_t i = 0; i < 3; i++) {
        prepare(rig, &client, NULL, 0, 30 * PAGE, 1);
        run(rig, &client);
    }
}

static uint32_t whole_blocks(uint32_t tokens)
{
    return tokens / PAGE * PAGE;
}

static void a_repeat_computes_only_the_block_of_its_last_token(struct rig *rig)
{
    start(rig, ROOMY);
    for (uint32_t length = 10 * PAGE - 1; length <= 10 * PAGE + 1; length++) {
        struct client first, again;
        prepare(rig, &first, NULL, 0, length, 5);
        prepare(rig, &again, &first, length, length, 5);
        assert_int_equal(run(rig, &first), 0);
        assert_int_equal(run(rig, &again), whole_blocks(length - 1));
    }
}

static void a_fork_of_a_recent_prompt_or_reply_is_found_anywhere(struct rig *rig)
{
    start(rig, ROOMY);
    churn(rig, 2 * ROOMY);
    struct client first, fork;
    prepare(rig, &first, NULL, 0, 3 * WINDOW, 3 * WINDOW);
    run(rig, &first);
    for (uint32_t shared = 6 * WINDOW - 2; shared > WINDOW; shared -= WINDOW - 1) {
        prepare(rig, &fork, &first, shared, shared + 10, 3);
        assert_int_equal(run(rig, &fork), whole_blocks(shared));
    }
}

static void a_fork_whose_window_is_gone_is_computed_once_more_and_then_kept(struct rig *rig)
{
    start(rig, 80);
    if (kv_window_tables(&rig->layout) == 0) return;
    struct client first, fork;
    prepare(rig, &first, NULL, 0, 6 * WINDOW, 1);
    run(rig, &first);
    for (uint32_t round = 0; round < 2; round++) {
        flush_passed_windows(rig);
        prepare(rig, &fork, &first, 3 * WINDOW, 6 * WINDOW, 1);
        fork.tokens[3 * WINDOW + 1] = round;
        assert_int_equal(run(rig, &fork), round * 3 * WINDOW);
    }
}

/* The pool starts full, and the conversations end up as half of it. */
static void rotate_conversations(struct rig *rig, bool drops_replies)
{
    enum { COUNT = 4, TURNS = 5, OPENING = 7 * WINDOW, QUESTION = 45, REPLY = 190 };
    static struct client turns[TURNS][COUNT];
    uint32_t longest = OPENING + (TURNS - 1) * (QUESTION + (drops_replies ? 0 : REPLY)) + REPLY;
    uint32_t blocks =
        2 * COUNT *
        DIVIDE_UP((uint32_t)kv_footprint(&rig->layout, longest), rig->layout.table_count);
    if (rig->layout.full_table_count == 0) blocks *= 3; /* windows are all that it keeps */
    start(rig, blocks);
    churn(rig, blocks);
    for (uint32_t turn = 0; turn < TURNS; turn++)
        for (uint32_t i = 0; i < COUNT; i++) {
            const struct client *last = turn > 0 ? &turns[turn - 1][i] : NULL;
            uint32_t history =
                !last ? 0 : last->request.prompt_length + (drops_replies ? 0 : REPLY);
            if (last && drops_replies) history -= i * 5; /* its last tokens change too */
            prepare(rig, &turns[turn][i], last, history, last ? history + QUESTION : OPENING,
                    REPLY);
            assert_in_range(run(rig, &turns[turn][i]), whole_blocks(MAX(history, 1) - 1), history);
        }
}

static void conversations_in_rotation_find_their_history(struct rig *rig)
{
    rotate_conversations(rig, false);
}

static void a_turn_that_drops_the_reply_finds_the_last_prompt(struct rig *rig)
{
    rotate_conversations(rig, true);
}

static void requests_that_arrive_together_compute_and_hold_their_prefix_once(struct rig *rig)
{
    enum { SHARED = 30 * PAGE, OWN = 20 };
    static struct client clients[SLOTS];
    start(rig, 100); /* far too small for a copy each */
    churn(rig, 100);
    uint64_t rows_before = rig->simulation.planned_rows;
    for (uint32_t i = 0; i < SLOTS; i++) {
        prepare(rig, &clients[i], i ? &clients[0] : NULL, SHARED, SHARED + OWN, OWN);
        simulation_add(&rig->simulation, &clients[i]);
    }
    while (clients[SLOTS - 1].token_count == 0)
        simulation_step(&rig->simulation);
    assert_int_equal(clients[0].finish, FINISH_NONE);
    simulation_drain(&rig->simulation);
    assert_int_equal(rig->simulation.planned_rows - rows_before, SHARED + SLOTS * (2 * OWN - 1));
}

static void only_equal_salts_share(struct rig *rig)
{
    static char long_salt[MAX_CACHE_SALT_BYTES], other_end[MAX_CACHE_SALT_BYTES];
    other_end[MAX_CACHE_SALT_BYTES - 1] = 1;
    const struct text salts[] = {{0},
                                 {"a", 1},
                                 {"a", 2},
                                 {"b", 1},
                                 {long_salt, 124},
                                 {long_salt, 125},
                                 {long_salt, sizeof long_salt},
                                 {other_end, sizeof other_end}};
    start(rig, ROOMY);
    for (uint32_t round = 0; round < 2; round++)
        for (size_t i = 0; i < COUNT_OF(salts); i++) {
            struct client client;
            client_init(&client, 0, 2 * PAGE + 1, 1);
            client.request.cache_salt = salts[i];
            assert_int_equal(run(rig, &client), round * 2 * PAGE);
        }
}

static void a_cached_prompt_still_gets_all_its_scores(struct rig *rig)
{
    struct client first, scorer;
    start(rig, ROOMY);
    prepare(rig, &first, NULL, 0, 300, 1);
    prepare(rig, &scorer, &first, 300, 300, 1);
    scorer.request.wants_logprobs = scorer.request.scores_prompt = true;
    run(rig, &first);
    run(rig, &scorer);
    assert_int_equal(scorer.score_count, 299);
}

static void a_preempted_sequence_resumes_from_what_is_still_cached(struct rig *rig)
{
    struct client slow, others[SLOTS];
    start(rig, ROOMY);
    prepare(rig, &slow, NULL, 0, 500, 200);
    simulation_add(&rig->simulation, &slow);
    while (slow.token_count < 100)
        simulation_step(&rig->simulation);
    simulation_pause(&rig->simulation, &slow, true);
    for (uint32_t i = 0; i < SLOTS; i++) {
        prepare(rig, &others[i], NULL, 0, 1, 5);
        simulation_add(&rig->simulation, &others[i]);
    }
    while (rig->simulation.unfinished_count > 1)
        simulation_step(&rig->simulation);
    assert_int_equal(rig->simulation.scheduler.preemption_count, 1);
    simulation_pause(&rig->simulation, &slow, false);
    assert_int_equal(simulation_step(&rig->simulation)->sequences[0].position, whole_blocks(600));
    simulation_drain(&rig->simulation);
    assert_int_equal(slow.cached_tokens, 0);
}

static void pages_behind_logits_that_were_not_finite_serve_nobody(struct rig *rig)
{
    start(rig, ROOMY);
    for (int is_cancelled = 0; is_cancelled <= 1; is_cancelled++) {
        struct client failing, later;
        prepare(rig, &failing, NULL, 0, 90, 5);
        failing.tokens[89] = FAKE_POISON_TOKEN;
        simulation_add(&rig->simulation, &failing);
        simulation_step(&rig->simulation);
        if (is_cancelled) simulation_cancel(&rig->simulation, &failing);
        simulation_drain(&rig->simulation);
        for (uint32_t round = 0; round < 2; round++) {
            prepare(rig, &later, &failing, 80, 90, 5);
            uint64_t hits_before = rig->simulation.scheduler.cached_tokens;
            run(rig, &later);
            assert_int_equal(rig->simulation.scheduler.cached_tokens - hits_before,
                             round * 2 * PAGE);
        }
    }
}

/* The culprit is cancelled in the middle of its prompt, or is in the same step as its victim. */
static void whoever_read_a_spoilt_page_starts_again(struct rig *rig)
{
    start(rig, ROOMY);
    for (int is_cancelled = 0; is_cancelled <= 1; is_cancelled++) {
        struct client culprit, victim;
        prepare(rig, &culprit, NULL, 0, is_cancelled ? 2 * ROWS : 71, 5);
        culprit.tokens[70] = FAKE_POISON_TOKEN;
        prepare(rig, &victim, &culprit, 66, 70, 5);
        simulation_add(&rig->simulation, &culprit);
        if (is_cancelled) {
            simulation_step(&rig->simulation);
            simulation_cancel(&rig->simulation, &culprit);
        }
        uint64_t hits_before = rig->simulation.scheduler.cached_tokens;
        assert_int_equal(run(rig, &victim), 0);
        assert_int_equal(rig->simulation.scheduler.cached_tokens - hits_before, 2 * PAGE);
        assert_int_equal(victim.finish, FINISH_LENGTH);
    }
}

struct scenario {
    void (*play)(struct rig *rig);
};

static void under_each_layout(void **state)
{
    const struct scenario *scenario = *state;
    const struct kv_layout layouts[] = {ALL_FULL, ALTERNATING(WINDOW), MOSTLY_WINDOW(WINDOW),
                                        ALL_WINDOW(WINDOW)};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        for (uint32_t in_flight = 1; in_flight <= MAX_STEPS_IN_FLIGHT; in_flight++) {
            struct rig rig = {.layout = layouts[i], .steps_in_flight = in_flight};
            scenario->play(&rig);
            simulation_release(&rig.simulation);
        }
}

#define SCENARIO(function)                                                                         \
    {                                                                                              \
        .name = #function, .test_func = under_each_layout, .initial_state = &(struct scenario)     \
        {                                                                                          \
            function                                                                               \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(a_repeat_computes_only_the_block_of_its_last_token),
        SCENARIO(a_fork_of_a_recent_prompt_or_reply_is_found_anywhere),
        SCENARIO(a_fork_whose_window_is_gone_is_computed_once_more_and_then_kept),
        SCENARIO(conversations_in_rotation_find_their_history),
        SCENARIO(a_turn_that_drops_the_reply_finds_the_last_prompt),
        SCENARIO(requests_that_arrive_together_compute_and_hold_their_prefix_once),
        SCENARIO(only_equal_salts_share),
        SCENARIO(a_cached_prompt_still_gets_all_its_scores),
        SCENARIO(a_preempted_sequence_resumes_from_what_is_still_cached),
        SCENARIO(pages_behind_logits_that_were_not_finite_serve_nobody),
        SCENARIO(whoever_read_a_spoilt_page_starts_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
