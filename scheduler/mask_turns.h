/* Bounds the work that one step spends on masks, so that costly grammars slow only each other.
 *
 * Sequences that decode are in one of two lanes, by the cost of their last masks, and each lane has
 * a budget for the step. Those that find it spent sit the step out. A lane's round lasts until none
 * is turned away, and nobody gets two masks in one round. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In the steps of model/grammar/work.h. The mask that crosses a budget is still finished. */
enum { MASK_BUDGET_STEPS = 1 << 20, COSTLY_MASK_STEPS = 32 << 10 };

struct mask_lane {
    uint64_t round;
    uint64_t spent_steps; /* in the step being planned */
    bool has_turned_away; /* likewise */
};

struct mask_turns {
    struct mask_lane lanes[2]; /* by is_costly */
};

/* A sequence's last mask. */
struct mask_turn {
    uint64_t round;
    uint64_t recent_steps; /* a fading maximum, so that one cheap mask does not change its lane */
    bool is_costly;
};

void mask_turns_begin_step(struct mask_turns *turns);
/* False if the sequence must sit this step out. */
bool mask_turns_ask(struct mask_turns *turns, struct mask_turn last);
/* Notes that a mask took `steps`, and updates `last`. */
void mask_turns_charge(struct mask_turns *turns, struct mask_turn *last, uint64_t steps);
/* For a sequence whose first mask had no room: its turn comes in the next costly round. */
struct mask_turn mask_turns_defer(const struct mask_turns *turns);
