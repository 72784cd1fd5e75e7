#include "scheduler/mask_turns.h"

#include "base/macros.h"

void mask_turns_begin_step(struct mask_turns *turns)
{
    for (size_t i = 0; i < COUNT_OF(turns->lanes); i++) {
        struct mask_lane *lane = &turns->lanes[i];
        *lane = (struct mask_lane){.round = lane->round + !lane->has_turned_away};
    }
}

bool mask_turns_ask(struct mask_turns *turns, struct mask_turn last)
{
    struct mask_lane *lane = &turns->lanes[last.is_costly];
    if (last.round == lane->round) return false;
    if (lane->spent_steps < MASK_BUDGET_STEPS) return true;
    lane->has_turned_away = true;
    return false;
}

void mask_turns_charge(struct mask_turns *turns, struct mask_turn *last, uint64_t steps)
{
    turns->lanes[last->is_costly].spent_steps += steps;
    last->recent_steps = MAX(steps, last->recent_steps - last->recent_steps / 4);
    last->is_costly = last->recent_steps > COSTLY_MASK_STEPS;
    last->round = turns->lanes[last->is_costly].round;
}

struct mask_turn mask_turns_defer(const struct mask_turns *turns)
{
    return (struct mask_turn){turns->lanes[true].round, .is_costly = true};
}
