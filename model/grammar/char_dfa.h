/* A deterministic automaton over code points. It starts in state 0; a zeroed one has no states. */
#pragma once

#include "model/grammar/work.h"

enum {
    FIRST_SURROGATE = 0xd800,
    FIRST_LOW_SURROGATE = 0xdc00,
    LAST_SURROGATE = 0xdfff,
    FIRST_ASTRAL = 0x10000,
    LAST_CODE_POINT = 0x10ffff,
};

#define UNREACHABLE UINT32_MAX

/* Both ends are included. */
struct range {
    uint32_t low, high;
};

/* If there is none, `low` is above `high`. */
static inline struct range range_overlap(struct range a, struct range b)
{
    return (struct range){MAX(a.low, b.low), MIN(a.high, b.high)};
}

struct char_edge {
    struct range characters;
    uint32_t to;
};

struct char_state {
    uint32_t first_edge, end_edge; /* they ascend and do not overlap */
    bool accepts;
};

struct char_dfa {
    struct buffer states, edges;
};

static inline uint32_t char_dfa_size(const struct char_dfa *dfa)
{
    return ELEMENT_COUNT(struct char_state, dfa->states);
}

static inline const struct char_state *char_dfa_state(const struct char_dfa *dfa, uint32_t state)
{
    return &ELEMENTS(struct char_state, dfa->states)[state];
}

static inline const struct char_edge *char_dfa_edge(const struct char_dfa *dfa, uint32_t index)
{
    return &ELEMENTS(struct char_edge, dfa->edges)[index];
}

void char_dfa_add_state(struct char_dfa *dfa, bool accepts, struct work *work);
/* Adds to the newest state, above its other edges. */
void char_dfa_add_edge(struct char_dfa *dfa, struct range characters, uint32_t to,
                       struct work *work);
/* The index of the state's first edge that reaches `character` or above, or else its end_edge. */
uint32_t char_dfa_seek(const struct char_dfa *dfa, uint32_t state, uint32_t character);
/* Writes for each state the fewest characters that lead to acceptance, or UNREACHABLE. */
MUST_USE bool char_dfa_distances(const struct char_dfa *dfa, uint32_t *distances,
                                 struct work *work);
void char_dfa_free(struct char_dfa *dfa);
