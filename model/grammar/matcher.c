/* A mask is the union of what each item allows. */
#include "model/grammar/matcher.h"

#include "model/grammar/lexicon.h"
#include "model/grammar/mask_parts.h"

enum {
    /* Each token earns these steps and a walk through the whole lexicon. Some can be saved up for
     * the first mask of a hard place. */
    STEPS_PER_TOKEN = 192 << 10,
    MOST_SAVED_STEPS = 4 << 20,
    MOST_STACK_BYTES = 512 << 10,
};

struct matcher {
    struct grammar *grammar;
    const struct lexicon *lexicon;
    struct work work;
    int64_t steps_granted; /* what was left at the last collection, and all earned since */
    struct stepper stepper;
    struct mask_parts parts;
    struct buffer position; /* the items after the tokens so far */
};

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
    matcher->work.steps_left = matcher->steps_granted = MOST_SAVED_STEPS;
    matcher->stepper.grammar = grammar;
    matcher->stepper.work = &matcher->work;
    matcher->parts.walker.stepper = &matcher->stepper;
    stepper_start(&matcher->stepper);
    move_to_reached(matcher);
    return matcher;
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher) return;
    buffer_free(&matcher->position);
    mask_parts_free(&matcher->parts);
    stepper_free(&matcher->stepper);
    grammar_release(matcher->grammar);
    free(matcher);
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
    uint32_t *allowed = mask_parts_scratch(&matcher->parts);
    if (!allowed) return;
    memcpy(allowed, lexicon->textual, lexicon_mask_bytes(lexicon));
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

static bool is_empty(const uint32_t *mask, uint32_t words)
{
    for (uint32_t i = 0; i < words; i++)
        if (mask[i]) return false;
    return true;
}

enum mask_result matcher_mask(struct matcher *matcher, uint32_t *mask)
{
    memset(mask, 0, lexicon_mask_bytes(matcher->lexicon));
    struct item_list position = item_list_of(&matcher->position);
    for (uint32_t i = 0; i < position.count && !work_failed(&matcher->work); i++) {
        struct edge_list edges = waiting_edges(matcher->grammar, position.items[i].node);
        add_whole_tokens(matcher->lexicon, edges, mask);
        if (edges.begin->kind == EDGE_PROSE && edges.begin->prose.is_endless)
            add_endless_prose(matcher, edges, mask);
        else
            mask_parts_add_item(&matcher->parts, position.items[i]);
    }
    mask_parts_write(&matcher->parts, mask);
    bool is_stuck = work_failed(&matcher->work) || is_empty(mask, matcher->lexicon->mask_words);
    return is_stuck ? MASK_STUCK : MASK_WRITTEN;
}

static void drop_old_stacks(struct matcher *matcher)
{
    stepper_drop_stacks(&matcher->stepper, &matcher->position);
    mask_parts_forget(&matcher->parts);
    if (interner_bytes(&matcher->stepper.stacks) > MOST_STACK_BYTES / 2)
        matcher->work.lacks_memory = true;
}

void matcher_advance(struct matcher *matcher, uint32_t token)
{
    if (work_failed(&matcher->work)) return;
    int64_t earned = MIN(STEPS_PER_TOKEN + matcher->lexicon->node_count,
                         MOST_SAVED_STEPS - matcher->work.steps_left);
    matcher->work.steps_left += earned;
    matcher->steps_granted += earned;
    stepper_take_token(&matcher->stepper, item_list_of(&matcher->position), token);
    move_to_reached(matcher);
    if (interner_bytes(&matcher->stepper.stacks) > MOST_STACK_BYTES) drop_old_stacks(matcher);
}

uint64_t matcher_collect_steps(struct matcher *matcher)
{
    int64_t spent = matcher->steps_granted - matcher->work.steps_left;
    matcher->steps_granted = matcher->work.steps_left;
    return spent;
}
