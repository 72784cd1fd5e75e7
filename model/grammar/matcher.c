/* A mask is the union of what each item allows. Items that allow most of the vocabulary, in prose
 * and in strings, take it from the lexicon's ready masks; the rest is found by walking tries. */
#include "model/grammar/matcher.h"

#include "model/grammar/string_slices.h"
#include "model/grammar/walker.h"

enum {
    /* Each token earns these steps and a walk through the whole lexicon. Some can be saved up for
     * the first mask of a hard place. */
    STEPS_PER_TOKEN = 192 << 10,
    MOST_SAVED_STEPS = 4 << 20,
    STEPS_WORTH_CACHING = 8 << 10,
    MOST_CACHED_MASKS = 48,
    MOST_KEY_BYTES = 256 << 10,
    MOST_STACK_BYTES = 512 << 10,
};

/* The parts of a mask are cached, each by the items that it depends on. Sliced tokens have no
 * quote, so what they may be inside a string does not depend on what called it. */
enum part {
    PART_STRING_SLICES,
    PART_STRING_SYNTAX,
    PART_QUOTED_SLICES,
    PART_QUOTED_REST,
    PART_OTHER_ITEMS,
    PART_COUNT,
};

/* The groups of tokens that each part looks at. */
static const struct range part_groups[PART_COUNT] = {
    [PART_STRING_SLICES] = {0, SLICE_COUNT - 1},
    [PART_STRING_SYNTAX] = {GROUP_STRING_SYNTAX, GROUP_STRING_SYNTAX},
    [PART_QUOTED_SLICES] = {0, SLICE_COUNT - 1},
    [PART_QUOTED_REST] = {SLICE_COUNT, GROUP_COUNT - 1},
    [PART_OTHER_ITEMS] = {0, GROUP_COUNT - 1},
};

struct matcher {
    struct grammar *grammar;
    const struct lexicon *lexicon;
    struct work work;
    struct stepper stepper;
    struct walker walker;
    struct buffer position;               /* the items after the tokens so far */
    struct buffer part_items[PART_COUNT]; /* scratch */
    struct interner cached[PART_COUNT];   /* arrays of items; a value is an index in `masks` */
    struct buffer masks;
};

static size_t mask_bytes(const struct matcher *matcher)
{
    return matcher->lexicon->mask_words * sizeof(uint32_t);
}

static void move_to_reached(struct matcher *matcher)
{
    struct buffer spent = matcher->position;
    matcher->position = matcher->stepper.reached;
    matcher->stepper.reached = spent;
}

struct matcher *matcher_create(struct grammar *grammar)
{
    struct matcher *matcher = calloc(1, sizeof *matcher);
    if (!matcher) return NULL;
    grammar_retain(grammar);
    matcher->grammar = grammar;
    matcher->lexicon = grammar->lexicon;
    matcher->work.steps_left = MOST_SAVED_STEPS;
    matcher->stepper.grammar = grammar;
    matcher->stepper.work = &matcher->work;
    matcher->walker.stepper = &matcher->stepper;
    stepper_start(&matcher->stepper);
    move_to_reached(matcher);
    return matcher;
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher) return;
    for (int part = 0; part < PART_COUNT; part++) {
        buffer_free(&matcher->part_items[part]);
        interner_free(&matcher->cached[part]);
    }
    buffer_free(&matcher->masks);
    buffer_free(&matcher->position);
    walker_free(&matcher->walker);
    stepper_free(&matcher->stepper);
    grammar_release(matcher->grammar);
    free(matcher);
}

static void forget_masks(struct matcher *matcher)
{
    for (int part = 0; part < PART_COUNT; part++)
        interner_clear(&matcher->cached[part]);
    matcher->masks.length = 0;
}

/* Room for one more mask after the cached ones, or NULL. */
static uint32_t *spare_mask(struct matcher *matcher)
{
    uint32_t *mask = buffer_extend(&matcher->masks, mask_bytes(matcher));
    if (mask)
        matcher->masks.length -= mask_bytes(matcher);
    else
        matcher->work.lacks_memory = true;
    return mask;
}

static struct slice_verdict judge_slice(struct matcher *matcher, struct item_list list, int slice)
{
    struct slice_verdict all = {0, true};
    for (uint32_t i = 0; i < list.count && !work_failed(&matcher->work); i++) {
        const struct edge *edge = waiting_edges(matcher->grammar, list.items[i].node).begin;
        struct slice_verdict one =
            string_judge_slice(edge_string(matcher->grammar, edge), list.items[i].place,
                               matcher->lexicon, slice, &matcher->work);
        if (one.length == matcher->lexicon->longest_in_slice[slice]) return one;
        all = (struct slice_verdict){MAX(all.length, one.length), all.is_final && one.is_final};
    }
    return all;
}

/* Returns false if its tokens have to be tried one by one. */
static bool add_whole_slice(struct matcher *matcher, struct item_list list, int slice,
                            uint32_t *restrict mask)
{
    const struct lexicon *lexicon = matcher->lexicon;
    struct slice_verdict verdict = judge_slice(matcher, list, slice);
    if (!verdict.is_final || !verdict.length) return verdict.is_final;
    const uint32_t *tokens = lexicon->slices[slice];
    const uint32_t *short_enough = lexicon->no_longer_than[verdict.length];
    for (uint32_t i = 0, words = lexicon->mask_words; i < words; i++)
        mask[i] |= tokens[i] & short_enough[i];
    work_spend(&matcher->work, lexicon->mask_words / 4);
    return true;
}

static void compute_part(struct matcher *matcher, enum part part, uint32_t *mask)
{
    struct item_list list = item_list_of(&matcher->part_items[part]);
    walker_start(&matcher->walker, list);
    for (uint32_t group = part_groups[part].low; group <= part_groups[part].high; group++)
        if (part != PART_STRING_SLICES || !add_whole_slice(matcher, list, group, mask))
            walker_add_tokens(&matcher->walker, &matcher->lexicon->tries[group], mask);
}

static void add_part(struct matcher *matcher, enum part part, uint32_t *mask)
{
    const struct buffer *key = &matcher->part_items[part];
    struct interner *cached = &matcher->cached[part];
    uint32_t words = matcher->lexicon->mask_words;
    if (!key->length) return;
    uint32_t id = interner_find(cached, key->data, key->length);
    if (id != NO_ID) {
        size_t index = interner_entry(cached, id)->value;
        mask_add_all(mask, &ELEMENTS(uint32_t, matcher->masks)[index * words], words);
        return;
    }
    if (matcher->masks.length == MOST_CACHED_MASKS * mask_bytes(matcher) ||
        interner_bytes(cached) > MOST_KEY_BYTES)
        forget_masks(matcher);
    uint32_t *computed = spare_mask(matcher);
    if (!computed) return;
    memset(computed, 0, mask_bytes(matcher));
    int64_t steps_before = matcher->work.steps_left;
    compute_part(matcher, part, computed);
    mask_add_all(mask, computed, words);
    if (steps_before - matcher->work.steps_left < STEPS_WORTH_CACHING) return;
    id = interner_add(cached, key->data, key->length, &matcher->work);
    if (id == NO_ID) return;
    interner_entry(cached, id)->value = matcher->masks.length / mask_bytes(matcher);
    matcher->masks.length += mask_bytes(matcher);
}

static void remove_by_first_byte(const struct token_trie *trie, const bool *may_start,
                                 uint32_t *mask)
{
    for (uint32_t root = 0; root < trie->node_count; root = trie->nodes[root].after) {
        if (may_start[trie->nodes[root].byte]) continue;
        for (uint32_t i = root; i < trie->nodes[root].after; i++)
            if (trie->nodes[i].has_token) mask_remove(mask, trie->nodes[i].token);
    }
}

static void add_endless_prose(struct matcher *matcher, struct edge_list edges, uint32_t *mask)
{
    const struct lexicon *lexicon = matcher->lexicon;
    bool may_start[UINT8_MAX + 1] = {0};
    for (const struct edge *edge = edges.begin; edge < edges.end; edge++)
        if (edge->kind == EDGE_BYTE)
            memset(&may_start[edge->range.low], true, edge->range.high - edge->range.low + 1);
    if (!memchr(may_start, false, sizeof may_start)) {
        mask_add_all(mask, lexicon->textual, lexicon->mask_words);
        return;
    }
    uint32_t *allowed = spare_mask(matcher);
    if (!allowed) return;
    memcpy(allowed, lexicon->textual, mask_bytes(matcher));
    for (int group = 0; group < GROUP_COUNT; group++)
        remove_by_first_byte(&lexicon->tries[group], may_start, allowed);
    mask_add_all(mask, allowed, lexicon->mask_words);
}

/* The tokens that count as themselves, and not as their bytes. */
static void add_whole_tokens(const struct lexicon *lexicon, struct edge_list edges, uint32_t *mask)
{
    for (const struct edge *edge = edges.begin; edge < edges.end; edge++) {
        if (edge->kind == EDGE_PROSE) mask_add_all(mask, lexicon->opaque, lexicon->mask_words);
        if (edge->kind == EDGE_TOKEN && edge->token < lexicon->vocab_size)
            mask_add(mask, edge->token);
        for (uint32_t i = 0; edge->kind == EDGE_END && i < lexicon->end_token_count; i++)
            mask_add(mask, lexicon->end_tokens[i]);
    }
}

static void assign_to_part(struct matcher *matcher, enum part part, struct item item)
{
    work_append(&matcher->work, &matcher->part_items[part], &item, sizeof item);
}

/* Adds what the item allows to the mask, or else hands it to the parts that will. */
static void sort_item(struct matcher *matcher, struct item item, uint32_t *mask)
{
    struct edge_list edges = waiting_edges(matcher->grammar, item.node);
    add_whole_tokens(matcher->lexicon, edges, mask);
    if (edges.begin->kind == EDGE_PROSE && edges.begin->prose.is_endless) {
        add_endless_prose(matcher, edges, mask);
    } else if (edges.begin->kind == EDGE_STRING && !item.place.phase) {
        item.place.count =
            string_simplest_count(edge_string(matcher->grammar, edges.begin), item.place.count,
                                  matcher->lexicon->longest_token_bytes);
        assign_to_part(matcher, PART_STRING_SYNTAX, item);
        item.callers = NO_CALLERS;
        assign_to_part(matcher, PART_STRING_SLICES, item);
    } else if (edges.begin->kind == EDGE_QUOTED) {
        assign_to_part(matcher, PART_QUOTED_REST, item);
        item.callers = NO_CALLERS;
        assign_to_part(matcher, PART_QUOTED_SLICES, item);
    } else {
        assign_to_part(matcher, PART_OTHER_ITEMS, item);
    }
}

static bool is_empty(const uint32_t *mask, uint32_t words)
{
    for (uint32_t i = 0; i < words; i++)
        if (mask[i]) return false;
    return true;
}

enum mask_result matcher_mask(struct matcher *matcher, uint32_t *mask)
{
    memset(mask, 0, mask_bytes(matcher));
    struct item_list position = item_list_of(&matcher->position);
    for (uint32_t i = 0; i < position.count && !work_failed(&matcher->work); i++)
        sort_item(matcher, position.items[i], mask);
    for (int part = 0; part < PART_COUNT; part++) {
        if (!work_failed(&matcher->work)) add_part(matcher, part, mask);
        matcher->part_items[part].length = 0;
    }
    bool is_stuck = work_failed(&matcher->work) || is_empty(mask, matcher->lexicon->mask_words);
    return is_stuck ? MASK_STUCK : MASK_WRITTEN;
}

static void drop_old_stacks(struct matcher *matcher)
{
    stepper_drop_stacks(&matcher->stepper, &matcher->position);
    walker_forget(&matcher->walker);
    forget_masks(matcher);
    if (interner_bytes(&matcher->stepper.stacks) > MOST_STACK_BYTES / 2)
        matcher->work.lacks_memory = true;
}

void matcher_advance(struct matcher *matcher, uint32_t token)
{
    if (work_failed(&matcher->work)) return;
    int64_t earned = STEPS_PER_TOKEN + matcher->lexicon->node_count;
    matcher->work.steps_left = MIN(matcher->work.steps_left + earned, MOST_SAVED_STEPS);
    stepper_take_token(&matcher->stepper, item_list_of(&matcher->position), token);
    move_to_reached(matcher);
    if (interner_bytes(&matcher->stepper.stacks) > MOST_STACK_BYTES) drop_old_stacks(matcher);
}
