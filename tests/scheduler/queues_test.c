#include "scheduler/queues.h"

#include "tests/support/testing.h"

enum { COUNT = 200 };

/* They lie in order of arrival, so the first of the best is the one. */
static struct sequence *best_in(struct sequence *sequences, enum sequence_state state)
{
    struct sequence *best = NULL;
    for (struct sequence *each = sequences; each < sequences + COUNT; each++) {
        if (each->state != state) continue;
        if (!best || each->request.priority < best->request.priority) best = each;
    }
    return best;
}

static void the_first_is_the_best_in_rank_after_any_moves(void **state)
{
    (void)state;
    static struct sequence sequences[COUNT];
    struct queues queues = {0};
    struct dice dice = {0};
    for (uint32_t i = 0; i < COUNT; i++) {
        sequences[i].request.priority =
            dice_one_in(&dice, 9) ? INT64_MIN : (int64_t)dice_between(&dice, 0, 3);
        sequences[i].arrival = i;
        queues_add(&queues, &sequences[i], SEQUENCE_WAITING);
    }
    for (uint32_t i = 0; i < 20000; i++) {
        struct sequence *sequence =
            queues.first[dice_between(&dice, SEQUENCE_WAITING, SEQUENCE_RUNNING)];
        if (!sequence || dice_one_in(&dice, 2))
            sequence = &sequences[dice_between(&dice, 0, COUNT - 1)];
        queues_move(&queues, sequence, dice_between(&dice, 0, SEQUENCE_STATE_COUNT - 1));
        assert_ptr_equal(queues.first[SEQUENCE_WAITING], best_in(sequences, SEQUENCE_WAITING));
        assert_ptr_equal(queues.first[SEQUENCE_RUNNING], best_in(sequences, SEQUENCE_RUNNING));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_is_the_best_in_rank_after_any_moves)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
