#include "model/grammar/string_slices.h"

enum { WIDEST_FRONTIER = 32 };

/* The states that some number of the alphabet's characters can lead to. */
struct frontier {
    uint32_t states[WIDEST_FRONTIER];
    uint32_t count;
    bool is_partial; /* some characters were refused, or there were too many states */
};

static void add_state(struct frontier *frontier, uint32_t state)
{
    for (uint32_t i = 0; i < frontier->count; i++)
        if (frontier->states[i] == state) return;
    if (frontier->count < WIDEST_FRONTIER)
        frontier->states[frontier->count++] = state;
    else
        frontier->is_partial = true;
}

/* `count` includes the character that is being taken. */
static void follow_range(const struct string_rule *rule, uint32_t state, uint32_t count,
                         struct range range, struct frontier *next, struct work *work)
{
    uint32_t end = char_dfa_state(&rule->dfa, state)->end_edge;
    for (uint32_t i = char_dfa_seek(&rule->dfa, state, range.low); i < end; i++) {
        const struct char_edge *edge = char_dfa_edge(&rule->dfa, i);
        if (edge->characters.low > range.high || !work_spend(work, 2 + next->count / 4)) break;
        if (!string_can_finish(rule, edge->to, count)) continue;
        add_state(next, edge->to);
        next->is_partial |= edge->characters.low > range.low;
        range.low = edge->characters.high + 1;
    }
    next->is_partial |= range.low <= range.high;
}

struct slice_verdict string_judge_slice(const struct string_rule *rule, struct string_place place,
                                        const struct lexicon *lexicon, int slice, struct work *work)
{
    const struct alphabet_ranges *alphabet = &slice_alphabets[slice];
    uint32_t longest = lexicon->longest_in_slice[slice];
    struct frontier now = {{place.state}, 1, false};
    for (uint32_t length = 0; length < longest; length++) {
        struct frontier next = {0};
        uint32_t count = place.count + length + 1;
        for (uint32_t i = 0; i < now.count; i++)
            for (uint32_t j = 0; j < alphabet->count; j++)
                follow_range(rule, now.states[i], count, alphabet->ranges[j], &next, work);
        if (next.is_partial) return (struct slice_verdict){length, next.count == 0};
        bool loops = now.count == 1 && next.count == 1 && now.states[0] == next.states[0];
        if (loops && count >= rule->length.low) {
            uint32_t room = rule->length.high - place.count - rule->distances[now.states[0]];
            return (struct slice_verdict){MIN(room, longest), true};
        }
        now = next;
    }
    return (struct slice_verdict){longest, true};
}
