/* The scheduler's policies. The simulation checks every event on the way. */
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/scheduler/simulation.h"

static void add(struct simulation *simulation, struct client *client, uint32_t prompt_length,
                uint32_t max_tokens)
{
    client_init(client, simulation->planned_steps + simulation->unfinished_count, prompt_length,
                max_tokens);
    simulation_add(simulation, client);
}

static void finish(struct simulation *simulation)
{
    simulation_drain(simulation);
    simulation_release(simulation);
}

static void a_long_prompt_takes_only_the_budget_that_decodes_leave(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client decoder, newcomer;
    simulation_init(&simulation, (struct scheduler_limits){4, 16, 400, 100, ALL_FULL, false}, 1);
    add(&simulation, &decoder, 3, 50);
    simulation_step(&simulation);
    add(&simulation, &newcomer, 150, 1);
    for (uint32_t i = 0; i < 10; i++) {
        const struct step *step = simulation_step(&simulation);
        assert_int_equal(step->row_count, 16);
        assert_int_equal(decoder.token_count, i + 2);
    }
    assert_int_equal(newcomer.finish, FINISH_LENGTH);
    finish(&simulation);
}

static void the_next_step_is_planned_before_its_token_is_known(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client client;
    simulation_init(&simulation, (struct scheduler_limits){4, 16, 400, 100, ALL_FULL, false}, 2);
    add(&simulation, &client, 3, 10);
    simulation_step(&simulation);
    for (uint32_t i = 1; i < 10; i++)
        assert_int_equal(simulation_step(&simulation)->tokens[0], TOKEN_LAST_SAMPLED);
    assert_null(simulation_step(&simulation));
    assert_int_equal(client.finish, FINISH_LENGTH);
    finish(&simulation);
}

static void a_grammar_gets_a_token_every_step_and_steps_overlap_again_after_it(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client plain, constrained;
    simulation_init(&simulation, (struct scheduler_limits){4, 16, 400, 100, ALL_FULL, false}, 2);
    add(&simulation, &plain, 3, 30);
    client_init(&constrained, 1, 3, 10);
    client_constrain(&constrained, UINT32_MAX);
    simulation_add(&simulation, &constrained);
    for (uint32_t i = 1; i <= 10; i++) {
        assert_int_equal(simulation_step(&simulation)->mask_word_count, FAKE_MASK_WORDS);
        assert_null(simulation_step(&simulation));
        assert_int_equal(constrained.token_count, i);
        assert_int_equal(plain.token_count, i);
    }
    assert_int_equal(simulation_step(&simulation)->mask_word_count, 0);
    assert_int_equal(simulation_step(&simulation)->tokens[0], TOKEN_LAST_SAMPLED);
    finish(&simulation);
}

static void add_with_mask_cost(struct simulation *simulation, struct client *client, uint32_t steps)
{
    client_init(client, simulation->unfinished_count, 3, 40);
    client_constrain(client, UINT32_MAX);
    client->grammar.steps_per_mask = steps;
    simulation_add(simulation, client);
}

static void costly_masks_take_turns_and_others_get_a_token_every_step(void **state)
{
    (void)state;
    enum { COSTLY = 8, PER_STEP = 2, ROUNDS = 5 };
    struct simulation simulation;
    struct client costly[COSTLY], cheap, plain;
    simulation_init(&simulation, (struct scheduler_limits){16, 64, 400, 100, ALL_FULL, false}, 1);
    for (uint32_t i = 0; i < COSTLY; i++)
        add_with_mask_cost(&simulation, &costly[i], MASK_BUDGET_STEPS / PER_STEP);
    add_with_mask_cost(&simulation, &cheap, COSTLY_MASK_STEPS);
    add(&simulation, &plain, 3, 40);
    assert_int_equal(simulation_step(&simulation)->mask_word_count, PER_STEP * FAKE_MASK_WORDS);
    assert_int_equal(plain.token_count, 1);
    while (cheap.token_count == 0)
        simulation_step(&simulation);
    for (uint32_t i = 0; i < ROUNDS * COSTLY / PER_STEP; i++) {
        uint32_t others_before = cheap.token_count + plain.token_count;
        assert_in_range(simulation_step(&simulation)->sequence_count, 3, PER_STEP + 2);
        assert_int_equal(cheap.token_count + plain.token_count, others_before + 2);
    }
    for (uint32_t i = 0; i < COSTLY; i++)
        assert_in_range(costly[i].token_count, ROUNDS, ROUNDS + 4);
    finish(&simulation);
}

static void a_round_of_masks_does_not_wait_for_one_that_left(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client first, second;
    simulation_init(&simulation, (struct scheduler_limits){4, 16, 400, 100, ALL_FULL, false}, 1);
    add_with_mask_cost(&simulation, &first, MASK_BUDGET_STEPS);
    add_with_mask_cost(&simulation, &second, MASK_BUDGET_STEPS);
    for (uint32_t i = 0; i < 2; i++)
        simulation_step(&simulation);
    assert_int_equal(first.token_count, 2);
    assert_int_equal(second.token_count, 0);
    simulation_cancel(&simulation, &second);
    assert_non_null(simulation_step(&simulation));
    finish(&simulation);
}

/* The cache has all of the prompt but its last token, which is the one that has to wait. */
static void a_sequence_whose_first_mask_must_wait_skips_in_the_step_that_admits_it(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client clients[2];
    simulation_init(&simulation, (struct scheduler_limits){4, 8 * PAGE, 400, 100, ALL_FULL, true},
                    1);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        client_init(&clients[i], 0, 2 * PAGE + 1, 3);
        client_constrain(&clients[i], UINT32_MAX);
        clients[i].grammar.steps_per_mask = MASK_BUDGET_STEPS;
        simulation_add(&simulation, &clients[i]);
    }
    const struct step *step = simulation_step(&simulation);
    assert_int_equal(step->mask_word_count, FAKE_MASK_WORDS);
    assert_int_equal(step->sequence_count, 2);
    assert_non_null(step->sequences[1].skipped_tokens);
    assert_int_equal(step->sequences[1].position, PAGE);
    assert_int_equal(step->sequences[1].token_count, PAGE);
    while ((step = simulation_step(&simulation)))
        for (uint32_t i = 0; i < step->sequence_count; i++)
            assert_null(step->sequences[i].skipped_tokens);
    assert_int_equal(clients[1].finish, FINISH_LENGTH);
    simulation_release(&simulation);
}

static void a_stuck_grammar_ends_its_sequence_alone_after_all_that_came_before(void **state)
{
    (void)state;
    for (uint32_t token_count = 0; token_count < 3; token_count++) {
        struct simulation simulation;
        struct client other, stuck;
        simulation_init(&simulation, (struct scheduler_limits){4, 16, 400, 100, ALL_FULL, false},
                        2);
        add(&simulation, &other, 3, 30);
        client_init(&stuck, 1, 40, 10);
        stuck.request.wants_logprobs = stuck.request.scores_prompt = true;
        client_constrain(&stuck, token_count);
        simulation_add(&simulation, &stuck);
        finish(&simulation);
        assert_int_equal(stuck.finish, FINISH_GRAMMAR_STUCK);
        assert_int_equal(stuck.score_count, 39);
        assert_int_equal(stuck.token_count, token_count);
        assert_int_equal(other.finish, FINISH_LENGTH);
    }
}

static void a_cancelled_sequence_frees_its_pages_at_once(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client client;
    simulation_init(&simulation, (struct scheduler_limits){1, 40, 400, 13, ALL_FULL, false}, 2);
    add(&simulation, &client, 300, 100);
    simulation_step(&simulation);
    simulation_cancel(&simulation, &client);
    assert_int_equal(kv_available_pages(&simulation.scheduler.cache), 13);
    assert_null(simulation_step(&simulation));
    assert_int_equal(client.finish, FINISH_CANCELLED);
    simulation_release(&simulation);
}

/* The cancel comes after each number of steps: while its sequence is queued, between chunks,
 * decoding, preempted and readmitted, and each of those paused. */
static void a_cancel_in_any_state_ends_the_work_and_frees_the_pages(void **state)
{
    (void)state;
    bool seen[SEQUENCE_STATE_COUNT] = {0}, seen_preempted = false;
    for (uint32_t run = 0; run < 2 * 200; run++) {
        struct simulation simulation;
        struct client other, client;
        simulation_init(&simulation,
                        (struct scheduler_limits){2, 24, 288, 12, ALTERNATING(40), true}, 2);
        add(&simulation, &other, 30, 150);
        add(&simulation, &client, 70, 200);
        for (uint32_t i = 0; i < run / 2; i++)
            simulation_step(&simulation);
        simulation_pause(&simulation, &client, run % 2);
        seen[client.sequence->state] = true;
        seen_preempted |=
            client.sequence->has_started && client.sequence->state == SEQUENCE_WAITING;
        simulation_cancel(&simulation, &client);
        const struct step *step = simulation_step(&simulation);
        assert_true(!step || step->sequence_count == 1);
        assert_int_equal(client.finish, FINISH_CANCELLED);
        finish(&simulation);
        assert_int_equal(other.finish, FINISH_LENGTH);
    }
    assert_true(seen_preempted);
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        assert_true(seen[i]);
}

static void a_paused_sequence_keeps_its_slot_until_another_needs_it(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client slow, other;
    simulation_init(&simulation, (struct scheduler_limits){1, 64, 400, 100, ALL_FULL, false}, 1);
    add(&simulation, &slow, 40, 20);
    simulation_step(&simulation);
    simulation_pause(&simulation, &slow, true);
    assert_null(simulation_step(&simulation));
    simulation_pause(&simulation, &slow, false);
    assert_int_equal(simulation_step(&simulation)->sequences[0].position, 40);

    simulation_pause(&simulation, &slow, true);
    add(&simulation, &other, 5, 1);
    simulation_step(&simulation);
    assert_int_equal(other.finish, FINISH_LENGTH);
    simulation_pause(&simulation, &slow, false);
    assert_int_equal(simulation_step(&simulation)->row_count, 42);
    finish(&simulation);
}

static void a_full_pool_does_not_thrash(void **state)
{
    (void)state;
    enum { COUNT = 8, PROMPT = 8, REPLY = 10 * PAGE - PROMPT };
    for (uint32_t in_flight = 1; in_flight <= MAX_STEPS_IN_FLIGHT; in_flight++) {
        struct simulation simulation;
        struct client clients[COUNT];
        simulation_init(&simulation, (struct scheduler_limits){COUNT, 24, 400, 20, ALL_FULL, false},
                        in_flight);
        for (uint32_t i = 0; i < COUNT; i++)
            add(&simulation, &clients[i], PROMPT, REPLY);
        simulation_drain(&simulation);
        assert_in_range(simulation.scheduler.preemption_count, 1, 2 * COUNT);
        assert_true(simulation.planned_rows < 2 * COUNT * (PROMPT + REPLY));
        simulation_release(&simulation);
    }
}

/* The pool runs out as they decode. Starting the long one over takes LONG rows. */
static void a_preemption_on_a_window_model_costs_about_the_pages_that_were_short(void **state)
{
    (void)state;
    enum { SHORT = 8, LONG = 4000, REPLY = 390, NEEDED_ROWS = SHORT + LONG + 2 * (REPLY - 1) };
    for (uint32_t in_flight = 1; in_flight <= MAX_STEPS_IN_FLIGHT; in_flight++)
        for (uint32_t pages = 148; pages <= 168; pages += 4) {
            struct simulation simulation;
            struct client first, victim;
            simulation_init(&simulation,
                            (struct scheduler_limits){2, 512, 4400, pages, ALTERNATING(128), true},
                            in_flight);
            add(&simulation, &first, SHORT, REPLY);
            add(&simulation, &victim, LONG, REPLY);
            simulation_drain(&simulation);
            assert_int_equal(simulation.scheduler.preemption_count, 1);
            assert_in_range(simulation.planned_rows, NEEDED_ROWS, NEEDED_ROWS + LONG / 4);
            simulation_release(&simulation);
        }
}

static void fallbacks_keep_nobody_from_using_the_whole_pool(void **state)
{
    (void)state;
    enum { CONTEXT = 4096 };
    struct kv_layout layout = ALTERNATING(128);
    uint32_t pages = (uint32_t)kv_footprint(&layout, CONTEXT);
    struct simulation simulation;
    struct client slow, large;
    simulation_init(&simulation, (struct scheduler_limits){2, 512, CONTEXT, pages, layout, true},
                    1);
    add(&simulation, &slow, 3000, 10);
    while (slow.token_count == 0)
        simulation_step(&simulation);
    assert_true(kv_fallback_pages(&simulation.scheduler.cache, slow.sequence->slot) > 0);
    simulation_pause(&simulation, &slow, true);
    add(&simulation, &large, CONTEXT - 1, 1);
    while (large.finish == FINISH_NONE)
        assert_non_null(simulation_step(&simulation));
    simulation_pause(&simulation, &slow, false);
    finish(&simulation);
}

static void nothing_is_admitted_that_would_soon_be_preempted(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client clients[2];
    simulation_init(&simulation, (struct scheduler_limits){4, 64, 2 * PAGE, 2, ALL_FULL, false}, 1);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        add(&simulation, &clients[i], PAGE - 2, 10);
    simulation_drain(&simulation);
    assert_int_equal(simulation.scheduler.preemption_count, 0);
    simulation_release(&simulation);
}

static void a_preempted_sequence_goes_before_those_that_have_not_started(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client clients[3];
    simulation_init(&simulation, (struct scheduler_limits){2, 64, 4 * PAGE, 4, ALL_FULL, false}, 1);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        add(&simulation, &clients[i], 4, 3 * PAGE);
    while (clients[1].finish == FINISH_NONE && simulation_step(&simulation))
        assert_int_equal(clients[2].token_count, 0);
    assert_int_equal(simulation.scheduler.preemption_count, 1);
    finish(&simulation);
}

static void a_prompt_that_needs_the_whole_pool_is_not_overtaken(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client first, large, later;
    simulation_init(&simulation, (struct scheduler_limits){4, 64, 10 * PAGE, 10, ALL_FULL, false},
                    2);
    add(&simulation, &first, 4, 30);
    add(&simulation, &large, 10 * PAGE - 1, 1);
    add(&simulation, &later, 4, 30);
    for (uint32_t i = 0; i < 50 && large.token_count == 0; i++) {
        assert_int_equal(later.token_count, 0);
        simulation_step(&simulation);
    }
    assert_int_equal(large.token_count, 1);
    assert_int_equal(simulation.scheduler.preemption_count, 0);
    finish(&simulation);
}

static void a_lower_priority_value_goes_first_and_is_preempted_last(void **state)
{
    (void)state;
    struct simulation simulation;
    struct client ordinary, waiting, urgent;
    simulation_init(&simulation, (struct scheduler_limits){2, 64, 4 * PAGE, 4, ALL_FULL, false}, 1);
    add(&simulation, &ordinary, 4, 3 * PAGE);
    simulation_step(&simulation);
    add(&simulation, &waiting, 4, 1);
    client_init(&urgent, 0, 4, 3 * PAGE);
    urgent.request.priority = -1;
    simulation_add(&simulation, &urgent);
    for (uint32_t i = 1; i <= 3 * PAGE; i++) {
        simulation_step(&simulation);
        assert_int_equal(urgent.token_count, i);
    }
    assert_int_equal(simulation.scheduler.preemption_count, 1);
    assert_int_equal(ordinary.finish, FINISH_NONE);
    assert_int_equal(waiting.token_count, 0);
    finish(&simulation);
}

static void ignore(void *context, struct sequence *sequence, const struct generation_event *event)
{
    (void)context, (void)sequence, (void)event;
}

static void a_long_gpt_oss_sequence_holds_little_more_than_its_full_layers(void **state)
{
    (void)state;
    enum { PROMPT = 32 * 1024, REPLY = 3 * PAGE, PAGE_COUNT = 4096 };
    static const uint32_t prompt[PROMPT];
    static const struct token_result result;
    struct backend_shape shape = {.layer_count = 24, .window = 128};
    for (uint32_t layer = 0; layer < shape.layer_count; layer += 2)
        shape.layer_kinds[layer] = LAYER_WINDOW;
    struct scheduler_limits limits = {4,   512, PROMPT + REPLY, PAGE_COUNT, kv_layout_of(&shape),
                                      true};
    struct scheduler scheduler;
    struct sequence sequence;
    assert_true(
        scheduler_init(&scheduler, &limits, FAKE_VOCAB_SIZE, 0, (struct event_sink){ignore, NULL}));
    assert_true(sequence_init(
        &sequence,
        &(struct generation){.prompt = prompt, .prompt_length = PROMPT, .max_tokens = REPLY},
        NULL));
    scheduler_add(&scheduler, &sequence);
    while (scheduler_plan(&scheduler)) {
        uint32_t held =
            (PAGE_COUNT - kv_available_pages(&scheduler.cache)) * limits.layout.layers_per_page;
        if (sequence.computed > PROMPT)
            assert_in_range(100 * held, 50 * (PROMPT / PAGE) * shape.layer_count,
                            52 * (PROMPT / PAGE) * shape.layer_count);
        scheduler_commit(&scheduler, &result);
    }
    assert_int_equal(sequence.finish, FINISH_LENGTH);
    sequence_release(&sequence);
    scheduler_release(&scheduler);
}

/* The middle of both queues is made unreadable, so a walk over either would crash. */
static void a_step_of_decodes_walks_neither_the_waiting_nor_the_paused(void **state)
{
    (void)state;
    enum { COUNT = 4096, GUARD_BYTES = 1 << 16 };
    struct scheduler scheduler;
    assert_true(scheduler_init(&scheduler,
                               &(struct scheduler_limits){4, 16, 100, 10, ALL_FULL, false},
                               FAKE_VOCAB_SIZE, 0, (struct event_sink){ignore, NULL}));
    struct sequence *sequences =
        aligned_alloc(GUARD_BYTES, ROUND_UP(COUNT * sizeof *sequences, GUARD_BYTES));
    struct client client;
    client_init(&client, 0, 2, 30);
    for (uint32_t i = 0; i < COUNT; i++) {
        assert_true(sequence_init(&sequences[i], &client.request, NULL));
        scheduler_add(&scheduler, &sequences[i]);
        scheduler_pause(&scheduler, &sequences[i], i % 2);
    }
    assert_non_null(scheduler_plan(&scheduler)); /* which fills the slots */
    char *guard = (char *)sequences + GUARD_BYTES;
    assert_int_equal(mprotect(guard, GUARD_BYTES, PROT_NONE), 0);
    for (uint32_t i = 0; i < 20; i++) {
        assert_int_equal(scheduler_plan(&scheduler)->sequence_count, 4);
        scheduler_commit(&scheduler, (struct token_result[4]){0});
    }
    assert_int_equal(mprotect(guard, GUARD_BYTES, PROT_READ | PROT_WRITE), 0);
    for (uint32_t i = 0; i < COUNT; i++)
        sequence_release(&sequences[i]);
    free(sequences);
    scheduler_release(&scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_prompt_takes_only_the_budget_that_decodes_leave),
        cmocka_unit_test(the_next_step_is_planned_before_its_token_is_known),
        cmocka_unit_test(a_grammar_gets_a_token_every_step_and_steps_overlap_again_after_it),
        cmocka_unit_test(costly_masks_take_turns_and_others_get_a_token_every_step),
        cmocka_unit_test(a_round_of_masks_does_not_wait_for_one_that_left),
        cmocka_unit_test(a_sequence_whose_first_mask_must_wait_skips_in_the_step_that_admits_it),
        cmocka_unit_test(a_stuck_grammar_ends_its_sequence_alone_after_all_that_came_before),
        cmocka_unit_test(a_cancelled_sequence_frees_its_pages_at_once),
        cmocka_unit_test(a_paused_sequence_keeps_its_slot_until_another_needs_it),
        cmocka_unit_test(a_full_pool_does_not_thrash),
        cmocka_unit_test(a_preemption_on_a_window_model_costs_about_the_pages_that_were_short),
        cmocka_unit_test(fallbacks_keep_nobody_from_using_the_whole_pool),
        cmocka_unit_test(nothing_is_admitted_that_would_soon_be_preempted),
        cmocka_unit_test(a_preempted_sequence_goes_before_those_that_have_not_started),
        cmocka_unit_test(a_prompt_that_needs_the_whole_pool_is_not_overtaken),
        cmocka_unit_test(a_lower_priority_value_goes_first_and_is_preempted_last),
        cmocka_unit_test(a_cancel_in_any_state_ends_the_work_and_frees_the_pages),
        cmocka_unit_test(a_long_gpt_oss_sequence_holds_little_more_than_its_full_layers),
        cmocka_unit_test(a_step_of_decodes_walks_neither_the_waiting_nor_the_paused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
