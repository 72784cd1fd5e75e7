#include "model/grammar/walker.h"

#include "model/grammar/lexicon.h"

enum {
    DEAD = 0, /* the state with no items */
    UNKNOWN = UINT16_MAX,
    BYTE_VALUES = UINT8_MAX + 1,
    MOST_STATES = 2048,
    MOST_STATE_BYTES = 512 << 10,
    MOVE_STEPS = 8,
};

static uint16_t find_state(struct walker *walker, struct item_list list)
{
    struct work *work = walker->stepper->work;
    uint32_t known_count = interner_count(&walker->states);
    uint32_t id = interner_add(&walker->states, list.items, list.count * sizeof *list.items, work);
    if (id != known_count) return id == NO_ID ? DEAD : id;
    /* Not paid for by size: MOST_STATES bounds it. */
    uint16_t *moves = buffer_extend(&walker->moves, BYTE_VALUES * sizeof *moves);
    work->lacks_memory |= !moves;
    if (!moves) return DEAD;
    memset(moves, UINT8_MAX, BYTE_VALUES * sizeof *moves);
    return id;
}

void walker_forget(struct walker *walker)
{
    interner_clear(&walker->states);
    walker->moves.length = 0;
}

/* If the states have outgrown their room, keeps only the first `depth` on the path. */
static void make_room(struct walker *walker, uint32_t depth)
{
    uint32_t count = interner_count(&walker->states);
    if (count && count < MOST_STATES && interner_bytes(&walker->states) < MOST_STATE_BYTES) return;
    struct interner old = walker->states;
    walker->states = (struct interner){0};
    walker->moves.length = 0;
    find_state(walker, (struct item_list){0});
    for (uint32_t i = 0; i < depth; i++)
        walker->path[i] = find_state(walker, interned_items(&old, walker->path[i]));
    interner_free(&old);
}

void walker_start(struct walker *walker, struct item_list from)
{
    make_room(walker, 0);
    walker->path[0] = find_state(walker, from);
}

static uint16_t learn_move(struct walker *walker, uint32_t depth, uint8_t byte)
{
    struct stepper *stepper = walker->stepper;
    make_room(walker, depth + 1);
    if (!work_spend(stepper->work, MOVE_STEPS)) return DEAD;
    uint16_t from = walker->path[depth];
    struct range alike = stepper_take_byte(stepper, interned_items(&walker->states, from), byte);
    uint16_t to =
        stepper->reached.length ? find_state(walker, item_list_of(&stepper->reached)) : DEAD;
    uint16_t *moves = &ELEMENTS(uint16_t, walker->moves)[from * BYTE_VALUES];
    for (uint32_t i = alike.low; i <= alike.high; i++)
        moves[i] = to;
    return to;
}

void walker_add_tokens(struct walker *walker, const struct token_trie *trie, uint32_t known_length,
                       uint32_t *mask)
{
    struct work *work = walker->stepper->work;
    if (work_failed(work)) return;
    const struct trie_node *nodes = trie->nodes;
    const uint16_t *moves = ELEMENTS(uint16_t, walker->moves);
    uint32_t visited = 0;
    for (uint32_t i = 0, count = trie->node_count; i < count; visited++) {
        struct trie_node node = nodes[i];
        uint16_t state = node.longest <= known_length
                             ? DEAD
                             : moves[walker->path[node.depth] * BYTE_VALUES + node.byte];
        if (state == UNKNOWN) {
            state = learn_move(walker, node.depth, node.byte);
            if (work_failed(work)) return;
            moves = ELEMENTS(uint16_t, walker->moves);
        }
        if (state == DEAD) {
            i = node.after;
            continue;
        }
        walker->path[node.depth + 1] = state;
        mask[node.token / MASK_WORD_BITS] |= (uint32_t)node.has_token
                                             << node.token % MASK_WORD_BITS;
        i++;
    }
    work_spend(work, visited);
}

void walker_free(struct walker *walker)
{
    interner_free(&walker->states);
    buffer_free(&walker->moves);
}
