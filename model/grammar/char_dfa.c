#include "model/grammar/char_dfa.h"

void char_dfa_add_state(struct char_dfa *dfa, bool accepts, struct work *work)
{
    uint32_t edge_count = ELEMENT_COUNT(struct char_edge, dfa->edges);
    struct char_state state = {edge_count, edge_count, accepts};
    work_append(work, &dfa->states, &state, sizeof state);
}

void char_dfa_add_edge(struct char_dfa *dfa, struct range characters, uint32_t to,
                       struct work *work)
{
    if (work_failed(work)) return;
    struct char_state *state = &ELEMENTS(struct char_state, dfa->states)[char_dfa_size(dfa) - 1];
    if (state->end_edge > state->first_edge) {
        struct char_edge *last = &ELEMENTS(struct char_edge, dfa->edges)[state->end_edge - 1];
        if (last->to == to && last->characters.high + 1 == characters.low) {
            last->characters.high = characters.high;
            return;
        }
    }
    struct char_edge edge = {characters, to};
    if (work_append(work, &dfa->edges, &edge, sizeof edge)) state->end_edge++;
}

uint32_t char_dfa_seek(const struct char_dfa *dfa, uint32_t state, uint32_t character)
{
    uint32_t low = char_dfa_state(dfa, state)->first_edge;
    uint32_t high = char_dfa_state(dfa, state)->end_edge;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (char_dfa_edge(dfa, middle)->characters.high < character)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* An edge in the list of those that enter a state. Links are indexes plus one. */
struct arrival {
    uint32_t from, next;
};

static void search_backwards(const struct char_dfa *dfa, uint32_t *distances, uint32_t *queue,
                             uint32_t *first_arrivals, struct arrival *arrivals)
{
    uint32_t queued = 0;
    for (uint32_t from = 0; from < char_dfa_size(dfa); from++) {
        const struct char_state *state = char_dfa_state(dfa, from);
        distances[from] = state->accepts ? 0 : UNREACHABLE;
        if (state->accepts) queue[queued++] = from;
        for (uint32_t edge = state->first_edge; edge < state->end_edge; edge++) {
            uint32_t *first = &first_arrivals[char_dfa_edge(dfa, edge)->to];
            arrivals[edge] = (struct arrival){from, *first};
            *first = edge + 1;
        }
    }
    for (uint32_t i = 0; i < queued; i++)
        for (uint32_t link = first_arrivals[queue[i]]; link; link = arrivals[link - 1].next) {
            uint32_t from = arrivals[link - 1].from;
            if (distances[from] != UNREACHABLE) continue;
            distances[from] = distances[queue[i]] + 1;
            queue[queued++] = from;
        }
}

bool char_dfa_distances(const struct char_dfa *dfa, uint32_t *distances, struct work *work)
{
    uint32_t *queue = work_allocate(work, char_dfa_size(dfa), sizeof *queue);
    uint32_t *first_arrivals = work_allocate(work, char_dfa_size(dfa), sizeof *first_arrivals);
    struct arrival *arrivals =
        work_allocate(work, ELEMENT_COUNT(struct char_edge, dfa->edges), sizeof *arrivals);
    bool ok = queue && first_arrivals && arrivals;
    if (ok) search_backwards(dfa, distances, queue, first_arrivals, arrivals);
    free(queue);
    free(first_arrivals);
    free(arrivals);
    return ok;
}

void char_dfa_free(struct char_dfa *dfa)
{
    buffer_free(&dfa->states);
    buffer_free(&dfa->edges);
}
