#include "scheduler/mask_turns.h"
#include "tests/support/testing.h"

static void masks_that_are_costly_by_turns_stay_out_of_the_cheap_lane(void **state)
{
    (void)state;
    struct mask_turns turns = {0};
    struct mask_turn turn = mask_turns_defer(&turns);
    for (int i = 0; i < 20; i++) {
        mask_turns_charge(&turns, &turn, i % 2 == 0 ? 10 * COSTLY_MASK_STEPS : 0);
        assert_int_equal(turns.lanes[false].spent_steps, 0);
    }
    for (int i = 0; i < 10; i++)
        mask_turns_charge(&turns, &turn, 1);
    assert_false(turn.is_costly);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_that_are_costly_by_turns_stay_out_of_the_cheap_lane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
