#include "model/grammar/mask_parts.h"

#include "model/grammar/string_slices.h"

enum {
    STEPS_WORTH_CACHING = 6 << 10,
    MOST_CACHED_MASKS = 48,
    MOST_KEY_BYTES = 256 << 10,
    /* With less room than this most tokens are long, and a second search would not pay. */
    LEAST_SHORT_LENGTH = 6,
};

/* The groups of tokens that each part looks at. */
static const struct range part_groups[PART_COUNT] = {
    [PART_STRING_SHORT] = {0, SLICE_COUNT - 1},
    [PART_STRING_LONG] = {0, SLICE_COUNT - 1},
    [PART_STRING_SYNTAX] = {GROUP_STRING_SYNTAX, GROUP_STRING_SYNTAX},
    [PART_QUOTED_SLICES] = {0, SLICE_COUNT - 1},
    [PART_QUOTED_REST] = {SLICE_COUNT, GROUP_COUNT - 1},
    [PART_OTHER_ITEMS] = {0, GROUP_COUNT - 1},
};

static struct work *work_of(const struct mask_parts *parts)
{
    return parts->walker.stepper->work;
}

static const struct lexicon *lexicon_of(const struct mask_parts *parts)
{
    return parts->walker.stepper->grammar->lexicon;
}

static const struct string_rule *string_of(const struct mask_parts *parts, struct item item)
{
    const struct grammar *grammar = parts->walker.stepper->grammar;
    return edge_string(grammar, waiting_edges(grammar, item.node).begin);
}

static void assign(struct mask_parts *parts, enum part part, struct item item)
{
    work_append(work_of(parts), &parts->items[part], &item, sizeof item);
}

static void add_string_item(struct mask_parts *parts, struct item item)
{
    const struct string_rule *rule = string_of(parts, item);
    struct item uncounted = item;
    uncounted.place.count = MIN(item.place.count, rule->length.low);
    bool is_far = string_room(rule, item.place.count) >= lexicon_of(parts)->longest_token_bytes;
    assign(parts, PART_STRING_SYNTAX, is_far ? uncounted : item);
    item.callers = uncounted.callers = NO_CALLERS;
    assign(parts, PART_STRING_SHORT, uncounted);
    assign(parts, PART_STRING_LONG, item);
}

void mask_parts_add_item(struct mask_parts *parts, struct item item)
{
    enum edge_kind kind = waiting_edges(parts->walker.stepper->grammar, item.node).begin->kind;
    if (kind == EDGE_STRING && !item.place.phase) {
        add_string_item(parts, item);
    } else if (kind == EDGE_QUOTED) {
        assign(parts, PART_QUOTED_REST, item);
        item.callers = NO_CALLERS;
        assign(parts, PART_QUOTED_SLICES, item);
    } else {
        assign(parts, PART_OTHER_ITEMS, item);
    }
}

/* Up to how many characters a token is short. */
static uint32_t short_length(const struct mask_parts *parts)
{
    struct item_list list = item_list_of(&parts->items[PART_STRING_LONG]);
    uint32_t length = LONGEST_SLICED;
    for (uint32_t i = 0; i < list.count; i++) {
        const struct string_rule *rule = string_of(parts, list.items[i]);
        uint32_t count = list.items[i].place.count;
        if (count > rule->length.low) length = MIN(length, string_room(rule, count));
    }
    return length < LEAST_SHORT_LENGTH ? 0 : length;
}

static struct slice_verdict judge_slice(struct mask_parts *parts, struct item_list list, int slice)
{
    const struct lexicon *lexicon = lexicon_of(parts);
    struct slice_verdict all = {0, true};
    for (uint32_t i = 0; i < list.count && !work_failed(work_of(parts)); i++) {
        struct slice_verdict one = string_judge_slice(
            string_of(parts, list.items[i]), list.items[i].place, lexicon, slice, work_of(parts));
        if (one.length == lexicon->longest_in_slice[slice]) return one;
        all = (struct slice_verdict){MAX(all.length, one.length), all.is_final && one.is_final};
    }
    return all;
}

static void add_common(uint32_t *restrict mask, const uint32_t *a, const uint32_t *b,
                       uint32_t words)
{
    for (uint32_t i = 0; i < words; i++)
        mask[i] |= a[i] & b[i];
}

/* May leave out the tokens of up to `known_length` characters. */
static void add_slice(struct mask_parts *parts, struct item_list list, int slice,
                      uint32_t known_length, uint32_t *mask)
{
    const struct lexicon *lexicon = lexicon_of(parts);
    if (lexicon->longest_in_slice[slice] <= known_length) return;
    struct slice_verdict verdict = judge_slice(parts, list, slice);
    if (verdict.length > known_length) {
        add_common(mask, lexicon->slices[slice], lexicon->no_longer_than[verdict.length],
                   lexicon->mask_words);
        work_spend(work_of(parts), lexicon->mask_words / 4);
    }
    if (!verdict.is_final)
        walker_add_tokens(&parts->walker, &lexicon->tries[slice], MAX(known_length, verdict.length),
                          mask);
}

static void compute(struct mask_parts *parts, enum part part, uint32_t *mask)
{
    struct item_list list = item_list_of(&parts->items[part]);
    uint32_t known_length = part == PART_STRING_LONG ? short_length(parts) : 0;
    walker_start(&parts->walker, list);
    for (uint32_t group = part_groups[part].low; group <= part_groups[part].high; group++) {
        if (part == PART_STRING_SHORT || part == PART_STRING_LONG)
            add_slice(parts, list, (int)group, known_length, mask);
        else
            walker_add_tokens(&parts->walker, &lexicon_of(parts)->tries[group], 0, mask);
    }
}

uint32_t *mask_parts_scratch(struct mask_parts *parts)
{
    size_t size = lexicon_mask_bytes(lexicon_of(parts));
    uint32_t *mask = buffer_extend(&parts->masks, size);
    if (mask)
        parts->masks.length -= size;
    else
        work_of(parts)->lacks_memory = true;
    return mask;
}

static void forget_masks(struct mask_parts *parts)
{
    for (int part = 0; part < PART_COUNT; part++)
        interner_clear(&parts->cached[part]);
    parts->masks.length = 0;
}

/* The part's tokens, until the next call. NULL if it has no items, or the work failed. */
static const uint32_t *find_or_compute(struct mask_parts *parts, enum part part)
{
    const struct buffer *key = &parts->items[part];
    struct interner *cached = &parts->cached[part];
    struct work *work = work_of(parts);
    size_t words = lexicon_of(parts)->mask_words, size = lexicon_mask_bytes(lexicon_of(parts));
    if (!key->length || work_failed(work)) return NULL;
    uint32_t id = interner_find(cached, key->data, key->length);
    if (id != NO_ID)
        return &ELEMENTS(uint32_t, parts->masks)[interner_entry(cached, id)->value * words];

    if (parts->masks.length == MOST_CACHED_MASKS * size || interner_bytes(cached) > MOST_KEY_BYTES)
        forget_masks(parts);
    uint32_t *mask = mask_parts_scratch(parts);
    if (!mask) return NULL;
    memset(mask, 0, size);
    int64_t steps_before = work->steps_left;
    compute(parts, part, mask);
    /* A long part's count seldom comes again, and it would crowd the others out. */
    if (steps_before - work->steps_left < STEPS_WORTH_CACHING || part == PART_STRING_LONG)
        return mask;
    id = interner_add(cached, key->data, key->length, work);
    if (id == NO_ID) return NULL;
    interner_entry(cached, id)->value = parts->masks.length / size;
    parts->masks.length += size;
    return mask;
}

void mask_parts_write(struct mask_parts *parts, uint32_t *mask)
{
    const struct lexicon *lexicon = lexicon_of(parts);
    uint32_t length = short_length(parts);
    if (length == 0) parts->items[PART_STRING_SHORT].length = 0;
    if (length == LONGEST_SLICED) parts->items[PART_STRING_LONG].length = 0;
    for (int part = 0; part < PART_COUNT; part++) {
        const uint32_t *tokens = find_or_compute(parts, part);
        if (tokens && part == PART_STRING_SHORT)
            add_common(mask, tokens, lexicon->no_longer_than[length], lexicon->mask_words);
        else if (tokens)
            mask_add_all(mask, tokens, lexicon->mask_words);
        parts->items[part].length = 0;
    }
}

void mask_parts_forget(struct mask_parts *parts)
{
    walker_forget(&parts->walker);
    forget_masks(parts);
}

void mask_parts_free(struct mask_parts *parts)
{
    for (int part = 0; part < PART_COUNT; part++) {
        buffer_free(&parts->items[part]);
        interner_free(&parts->cached[part]);
    }
    buffer_free(&parts->masks);
    walker_free(&parts->walker);
}
