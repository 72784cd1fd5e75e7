#include "model/grammar/stepper.h"

#include "model/grammar/lexicon.h"

enum { STRING_BYTE_STEPS = 4, SORTING_STEPS = 16 };

struct seen_item {
    struct item item;
    uint32_t previous; /* in the same bucket, or NO_ID */
};

struct call {
    uint32_t rule;
    struct item caller;
};

static void begin_step(struct stepper *stepper)
{
    stepper->reached.length = stepper->seen.length = stepper->calls.length = 0;
}

static uint32_t bucket_of(const struct item *item)
{
    return (item->node + 31 * item->callers) % SEEN_BUCKETS;
}

static void visit(struct stepper *stepper, struct item item)
{
    const struct seen_item *seen = ELEMENTS(struct seen_item, stepper->seen);
    uint32_t count = ELEMENT_COUNT(struct seen_item, stepper->seen), bucket = bucket_of(&item);
    /* Buckets are never cleared: one that is left from an earlier step fails this check. */
    uint32_t last = stepper->last_seen[bucket];
    if (last >= count || bucket_of(&seen[last].item) != bucket) last = NO_ID;
    for (uint32_t i = last; i != NO_ID; i = seen[i].previous)
        if (!work_spend(stepper->work, 1) || memcmp(&seen[i].item, &item, sizeof item) == 0) return;
    struct seen_item added = {item, last};
    if (work_append(stepper->work, &stepper->seen, &added, sizeof added))
        stepper->last_seen[bucket] = count;
}

static struct item moved_to(struct item item, uint32_t node)
{
    item.node = node;
    return item;
}

static void follow_immediate_edge(struct stepper *stepper, struct item item,
                                  const struct edge *edge)
{
    uint32_t count = item.place.count;
    item.node = edge->to;
    if (edge->kind == EDGE_CALL) {
        struct call call = {edge->rule, item};
        work_append(stepper->work, &stepper->calls, &call, sizeof call);
    } else if (edge->kind == EDGE_COUNT) {
        item.place.count += count < edge->most;
        visit(stepper, item);
    } else if (count >= edge->range.low && count <= edge->range.high) {
        visit(stepper, item);
    }
}

static void expand(struct stepper *stepper, struct item item)
{
    if (item.node == NODE_RETURN) {
        struct item_list callers = interned_items(&stepper->stacks, item.callers);
        for (uint32_t i = 0; i < callers.count; i++)
            visit(stepper, callers.items[i]);
        return;
    }
    struct edge_list edges = waiting_edges(stepper->grammar, item.node);
    if (edges.begin < edges.end) work_append(stepper->work, &stepper->reached, &item, sizeof item);
    edges = immediate_edges(stepper->grammar, item.node);
    for (const struct edge *edge = edges.begin; edge < edges.end; edge++)
        follow_immediate_edge(stepper, item, edge);
}

static int compare_calls(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct call));
}

static void enter_rules(struct stepper *stepper)
{
    struct call *calls = ELEMENTS(struct call, stepper->calls);
    uint32_t count = ELEMENT_COUNT(struct call, stepper->calls);
    if (count > 1 && work_spend(stepper->work, SORTING_STEPS * count))
        qsort(calls, count, sizeof *calls, compare_calls);
    struct buffer *callers = &stepper->callers;
    for (uint32_t i = 0; i < count; i++) {
        work_append(stepper->work, callers, &calls[i].caller, sizeof(struct item));
        if (i + 1 < count && calls[i + 1].rule == calls[i].rule) continue;
        uint32_t stack =
            interner_add(&stepper->stacks, callers->data, callers->length, stepper->work);
        visit(stepper, (struct item){.node = calls[i].rule, .callers = stack});
        callers->length = 0;
    }
    stepper->calls.length = 0;
}

/* Follows the immediate edges. Calls wait until no other edge is left, so that they can join. */
static void finish_step(struct stepper *stepper)
{
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct seen_item, stepper->seen); i++) {
        if (work_failed(stepper->work)) return;
        expand(stepper, ELEMENTS(struct seen_item, stepper->seen)[i].item);
        if (i + 1 == ELEMENT_COUNT(struct seen_item, stepper->seen)) enter_rules(stepper);
    }
}

void stepper_start(struct stepper *stepper)
{
    begin_step(stepper);
    visit(stepper, (struct item){.node = GRAMMAR_START, .callers = NO_CALLERS});
    finish_step(stepper);
}

/* Returns the bytes around `byte` that the edge treats alike. */
static struct range offer_byte(struct stepper *stepper, struct item item, const struct edge *edge,
                               uint8_t byte)
{
    struct range alike = {0, UINT8_MAX};
    if (edge->kind == EDGE_BYTE) {
        if (byte < edge->range.low) return (struct range){0, edge->range.low - 1};
        if (byte > edge->range.high) return (struct range){edge->range.high + 1, UINT8_MAX};
        visit(stepper, moved_to(item, edge->to));
        return edge->range;
    }
    if (edge->kind != EDGE_STRING) return alike;
    work_spend(stepper->work, STRING_BYTE_STEPS);
    enum string_step step =
        string_take_byte(edge_string(stepper->grammar, edge), &item.place, byte, &alike);
    if (step == STRING_GOES_ON) visit(stepper, item);
    if (step == STRING_CLOSED)
        visit(stepper, (struct item){.node = edge->to, .callers = item.callers});
    return alike;
}

struct range stepper_take_byte(struct stepper *stepper, struct item_list from, uint8_t byte)
{
    struct range alike = {0, UINT8_MAX};
    begin_step(stepper);
    for (uint32_t i = 0; i < from.count; i++) {
        struct edge_list edges = waiting_edges(stepper->grammar, from.items[i].node);
        if (!work_spend(stepper->work, 1 + (edges.end - edges.begin) / 2)) break;
        for (const struct edge *edge = edges.begin; edge < edges.end; edge++)
            alike = range_overlap(alike, offer_byte(stepper, from.items[i], edge, byte));
    }
    finish_step(stepper);
    return alike;
}

static bool closes_prose(const struct edge *edge, uint32_t token)
{
    return edge->kind == EDGE_PROSE && edge->prose.closing_token == token;
}

/* The items that the token's bytes reach. They lie in `between_bytes`. */
static struct item_list spell_token(struct stepper *stepper, struct item_list from, uint32_t token)
{
    struct buffer *items = &stepper->between_bytes;
    items->length = 0;
    for (uint32_t i = 0; i < from.count; i++)
        if (!closes_prose(waiting_edges(stepper->grammar, from.items[i].node).begin, token))
            work_append(stepper->work, items, &from.items[i], sizeof(struct item));
    struct text bytes = tokenizer_bytes(stepper->grammar->lexicon->tokenizer, token);
    for (size_t i = 0; i < bytes.length && items->length; i++) {
        stepper_take_byte(stepper, item_list_of(items), bytes.data[i]);
        struct buffer spent = *items;
        *items = stepper->reached;
        stepper->reached = spent;
    }
    return item_list_of(items);
}

void stepper_take_token(struct stepper *stepper, struct item_list from, uint32_t token)
{
    const struct lexicon *lexicon = stepper->grammar->lexicon;
    bool is_textual = mask_has(lexicon->textual, token);
    bool is_opaque = mask_has(lexicon->opaque, token);
    struct item_list spelled =
        is_textual ? spell_token(stepper, from, token) : (struct item_list){0};
    begin_step(stepper);
    if (!is_textual && !is_opaque) return;

    for (uint32_t i = 0; i < spelled.count; i++)
        visit(stepper, spelled.items[i]);
    for (uint32_t i = 0; i < from.count; i++) {
        struct edge_list edges = waiting_edges(stepper->grammar, from.items[i].node);
        for (const struct edge *edge = edges.begin; edge < edges.end; edge++)
            if ((edge->kind == EDGE_TOKEN && edge->token == token) ||
                (edge->kind == EDGE_PROSE && is_opaque && !closes_prose(edge, token)))
                visit(stepper, moved_to(from.items[i], edge->to));
    }
    finish_step(stepper);
}

/* A stack's value is NO_ID unless it is needed, and in the end it is its new id. */
static void mark_callers(struct interner *stacks, struct item_list list)
{
    for (uint32_t i = 0; i < list.count; i++)
        if (list.items[i].callers != NO_CALLERS)
            interner_entry(stacks, list.items[i].callers)->value = 0;
}

static void renumber_callers(const struct interner *stacks, struct buffer *items)
{
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct item, *items); i++) {
        uint32_t *callers = &ELEMENTS(struct item, *items)[i].callers;
        if (*callers != NO_CALLERS) *callers = interner_entry(stacks, *callers)->value;
    }
}

void stepper_drop_stacks(struct stepper *stepper, struct buffer *kept)
{
    struct interner old = stepper->stacks;
    struct buffer *copy = &stepper->callers;
    stepper->stacks = (struct interner){0};
    mark_callers(&old, item_list_of(kept));
    for (uint32_t id = interner_count(&old); id-- > 0;)
        if (interner_entry(&old, id)->value != NO_ID) mark_callers(&old, interned_items(&old, id));
    for (uint32_t id = 0; id < interner_count(&old); id++) {
        struct interned *entry = interner_entry(&old, id);
        if (entry->value == NO_ID) continue;
        work_append(stepper->work, copy, interner_key(&old, id), entry->size);
        renumber_callers(&old, copy);
        entry->value = interner_add(&stepper->stacks, copy->data, copy->length, stepper->work);
        copy->length = 0;
    }
    renumber_callers(&old, kept);
    interner_free(&old);
}

void stepper_free(struct stepper *stepper)
{
    interner_free(&stepper->stacks);
    buffer_free(&stepper->reached);
    buffer_free(&stepper->seen);
    buffer_free(&stepper->calls);
    buffer_free(&stepper->callers);
    buffer_free(&stepper->between_bytes);
}
