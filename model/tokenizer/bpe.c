#include "model/tokenizer/bpe.h"

#include <stdlib.h>

#include "model/tokenizer/component.h"

#define NO_SYMBOL UINT32_MAX

/* A merge is written as "a b" or as ["a", "b"]. */
static bool split_merge(const json_t *merge, struct text halves[2])
{
    if (json_is_array(merge)) {
        halves[0] = component_text(json_array_get(merge, 0));
        halves[1] = component_text(json_array_get(merge, 1));
        return json_array_size(merge) == 2;
    }
    struct text line = component_text(merge);
    const char *space = memchr(line.data, ' ', line.length);
    if (!space) return false;
    halves[0] = (struct text){line.data, space - line.data};
    halves[1] = (struct text){space + 1, line.length - halves[0].length - 1};
    return true;
}

static bool read_merge(struct bpe *bpe, const json_t *merge, uint32_t rank, struct buffer *joined)
{
    struct text halves[2];
    if (!split_merge(merge, halves)) return false;
    uint32_t ids[2];
    joined->length = 0;
    for (size_t i = 0; i < 2; i++) {
        size_t start = joined->length;
        if (!vocabulary_unspell(halves[i], joined)) return false;
        struct text half = {joined->data + start, joined->length - start};
        ids[i] = vocabulary_find(bpe->vocabulary, half);
        if (ids[i] == NO_TOKEN) return false;
    }
    pair_map_set(&bpe->ranks, ids[0], ids[1], rank);
    bpe->merged_ids[rank] = vocabulary_find(bpe->vocabulary, buffer_text(joined));
    return bpe->merged_ids[rank] != NO_TOKEN;
}

static bool read_merges(struct bpe *bpe, const json_t *merges, struct error *error)
{
    if (!json_is_array(merges)) return FAIL(error, "merges is missing");
    size_t count = json_array_size(merges);
    bpe->merged_ids = calloc(MAX(count, 1), sizeof *bpe->merged_ids);
    if (!bpe->merged_ids || !pair_map_init(&bpe->ranks, count)) return FAIL_NO_MEMORY(error);
    struct buffer joined = {0};
    size_t rank = 0;
    while (rank < count && read_merge(bpe, json_array_get(merges, rank), rank, &joined))
        rank++;
    bool out_of_memory = joined.failed;
    buffer_free(&joined);
    if (out_of_memory) return FAIL_NO_MEMORY(error);
    return rank == count || FAIL(error, "merges[%zu] does not join two tokens into a third", rank);
}

bool bpe_load(struct bpe *bpe, const json_t *model, const struct vocabulary *vocabulary,
              struct error *error)
{
    bpe->vocabulary = vocabulary;
    bpe->ignore_merges = component_option_is_set(model, "ignore_merges");
    bool lacks_a_byte = false;
    for (size_t i = 0; i < COUNT_OF(bpe->byte_ids); i++) {
        char byte = (char)i;
        bpe->byte_ids[i] = vocabulary_find(vocabulary, (struct text){&byte, 1});
        lacks_a_byte |= bpe->byte_ids[i] == NO_TOKEN;
    }
    /* These two have no effect when every byte has a token. */
    if (lacks_a_byte && !(component_forbid_option(model, "byte_fallback", error) &&
                          component_forbid_option(model, "unk_token", error)))
        return false;
    return component_forbid_option(model, "dropout", error) &&
           component_forbid_option(model, "continuing_subword_prefix", error) &&
           component_forbid_option(model, "end_of_word_suffix", error) &&
           read_merges(bpe, json_object_get(model, "merges"), error);
}

void bpe_free(struct bpe *bpe)
{
    pair_map_free(&bpe->ranks);
    free(bpe->merged_ids);
}

struct symbol {
    uint32_t id;
    uint32_t rank; /* of its merge with the next symbol, or PAIR_ABSENT */
    uint32_t previous, next;
};

/* A word being merged: a linked list of symbols, and a binary min-heap of `rank << 32 | index`.
 * An entry whose rank is no longer its symbol's is skipped when it comes up. */
struct merging {
    const struct bpe *bpe;
    struct symbol *symbols;
    uint64_t *queue;
    size_t queued;
};

/* Puts `entry` in the free slot `hole`, or above it. */
static void queue_sift_up(uint64_t *queue, size_t hole, uint64_t entry)
{
    for (; hole > 0 && queue[(hole - 1) / 2] > entry; hole = (hole - 1) / 2)
        queue[hole] = queue[(hole - 1) / 2];
    queue[hole] = entry;
}

static uint64_t queue_pop(struct merging *word)
{
    uint64_t *queue = word->queue, lowest = queue[0];
    size_t last = --word->queued, hole = 0;
    for (size_t child = 1; child < last; hole = child, child = 2 * hole + 1) {
        child += queue[child + 1] < queue[child];
        queue[hole] = queue[child];
    }
    queue_sift_up(queue, hole, queue[last]);
    return lowest;
}

static void rank_symbol(struct merging *word, uint32_t index)
{
    struct symbol *symbol = &word->symbols[index];
    symbol->rank = symbol->next == NO_SYMBOL ? PAIR_ABSENT
                                             : pair_map_get(&word->bpe->ranks, symbol->id,
                                                            word->symbols[symbol->next].id);
    if (symbol->rank != PAIR_ABSENT)
        queue_sift_up(word->queue, word->queued++, (uint64_t)symbol->rank << 32 | index);
}

static void merge_with_next(struct merging *word, uint32_t index)
{
    struct symbol *symbol = &word->symbols[index], *absorbed = &word->symbols[symbol->next];
    symbol->id = word->bpe->merged_ids[symbol->rank];
    symbol->next = absorbed->next;
    absorbed->rank = PAIR_ABSENT;
    if (symbol->next != NO_SYMBOL) word->symbols[symbol->next].previous = index;
    if (symbol->previous != NO_SYMBOL) rank_symbol(word, symbol->previous);
    rank_symbol(word, index);
}

static uint32_t list_symbols(const struct bpe *bpe, struct text word, struct symbol *symbols)
{
    uint32_t count = 0;
    for (size_t i = 0; i < word.length; i++) {
        uint32_t id = bpe->byte_ids[(unsigned char)word.data[i]];
        if (id == NO_TOKEN) continue;
        symbols[count] =
            (struct symbol){.id = id, .previous = count ? count - 1 : NO_SYMBOL, .next = count + 1};
        count++;
    }
    if (count) symbols[count - 1].next = NO_SYMBOL;
    return count;
}

static void encode_by_merging(const struct bpe *bpe, struct text text, struct bpe_scratch *scratch,
                              struct buffer *ids)
{
    scratch->symbols.length = scratch->queue.length = 0;
    /* The queue starts with under one entry a byte, and each merge takes one and adds two. */
    struct merging word = {
        .bpe = bpe,
        .symbols = buffer_extend(&scratch->symbols, text.length * sizeof *word.symbols),
        .queue = buffer_extend(&scratch->queue, 2 * text.length * sizeof *word.queue),
    };
    if (!word.symbols || !word.queue) {
        ids->failed = true;
        return;
    }
    uint32_t count = list_symbols(bpe, text, word.symbols);
    for (uint32_t index = 0; index < count; index++)
        rank_symbol(&word, index);
    while (word.queued) {
        uint64_t entry = queue_pop(&word);
        uint32_t index = (uint32_t)entry;
        if (word.symbols[index].rank == entry >> 32) merge_with_next(&word, index);
    }
    for (uint32_t index = 0; index < count; index = word.symbols[index].next)
        buffer_append(ids, &word.symbols[index].id, sizeof(uint32_t));
}

void bpe_encode(const struct bpe *bpe, struct text word, struct bpe_scratch *scratch,
                struct buffer *ids)
{
    uint32_t whole = bpe->ignore_merges ? vocabulary_find(bpe->vocabulary, word) : NO_TOKEN;
    if (whole == NO_TOKEN)
        encode_by_merging(bpe, word, scratch, ids);
    else
        buffer_append(ids, &whole, sizeof whole);
}

void bpe_scratch_free(struct bpe_scratch *scratch)
{
    buffer_free(&scratch->symbols);
    buffer_free(&scratch->queue);
}
