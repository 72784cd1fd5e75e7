#include "model/tokenizer/bpe.h"

#include <stdlib.h>

#include "model/tokenizer/component.h"

#define NO_SYMBOL UINT32_MAX
#define NO_MERGE ((uint64_t)PAIR_ABSENT << 32)

enum { WINDOW_LETTERS = 64, OVERLAP_TOKENS = 2 };

/* A merge is written as "a b" or as ["a", "b"]. */
static bool split_merge(const json_t *merge, struct text halves[2])
{
    if (json_is_array(merge)) {
        halves[0] = json_text(json_array_get(merge, 0));
        halves[1] = json_text(json_array_get(merge, 1));
        return json_array_size(merge) == 2;
    }
    struct text line = json_text(merge);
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
        if (!decoder_unspell(bpe->vocabulary->decoder, halves[i], joined)) return false;
        struct text half = {buffer_text(joined).data + start, joined->length - start};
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
    bpe->merge_count = count;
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
    return alphabet_load(&bpe->alphabet, model, vocabulary, error) &&
           component_forbid_option(model, "dropout", error) &&
           component_forbid_option(model, "continuing_subword_prefix", error) &&
           component_forbid_option(model, "end_of_word_suffix", error) &&
           read_merges(bpe, json_object_get(model, "merges"), error);
}

void bpe_note_control_tokens(struct bpe *bpe)
{
    for (size_t rank = 0; rank < bpe->merge_count; rank++)
        bpe->merges_to_control |= vocabulary_is_control(bpe->vocabulary, bpe->merged_ids[rank]);
}

void bpe_free(struct bpe *bpe)
{
    pair_map_free(&bpe->ranks);
    free(bpe->merged_ids);
}

struct symbol {
    uint32_t id;
    uint32_t previous, next;
};

/* A window being merged: a linked list of symbols, and a tournament tree, which unlike a heap has
 * no branch to mispredict. Node `count + index` holds `rank << 32 | index` for the merge of that
 * symbol with the next. Every node above holds the lesser of its children, so node 1 is the best.
 */
struct merging {
    const struct bpe *bpe;
    struct symbol *symbols;
    uint64_t *tree;
    size_t count;
    bool avoids_control;
};

static uint64_t rank_symbol(const struct merging *window, uint32_t index)
{
    const struct symbol *symbol = &window->symbols[index];
    if (symbol->next == NO_SYMBOL) return NO_MERGE;
    const struct bpe *bpe = window->bpe;
    uint32_t rank = pair_map_get(&bpe->ranks, symbol->id, window->symbols[symbol->next].id);
    uint64_t entry = (uint64_t)rank << 32 | index;
    if (window->avoids_control && entry < NO_MERGE &&
        vocabulary_is_control(bpe->vocabulary, bpe->merged_ids[rank]))
        return NO_MERGE;
    return entry;
}

static void set_leaf(struct merging *window, uint32_t index, uint64_t entry)
{
    for (size_t node = window->count + index; node > 1; node /= 2) {
        window->tree[node] = entry;
        entry = MIN(entry, window->tree[node ^ 1]);
    }
    window->tree[1] = entry;
}

static void merge_best(struct merging *window)
{
    uint32_t index = (uint32_t)window->tree[1], rank = window->tree[1] >> 32;
    struct symbol *symbol = &window->symbols[index];
    set_leaf(window, symbol->next, NO_MERGE);
    symbol->id = window->bpe->merged_ids[rank];
    symbol->next = window->symbols[symbol->next].next;
    if (symbol->next != NO_SYMBOL) window->symbols[symbol->next].previous = index;
    if (symbol->previous != NO_SYMBOL)
        set_leaf(window, symbol->previous, rank_symbol(window, symbol->previous));
    set_leaf(window, index, rank_symbol(window, index));
}

/* Returns the merged list, which starts at index 0, or NULL when memory runs out. */
static const struct symbol *merge_window(const struct bpe *bpe, const uint32_t *letters,
                                         uint32_t count, bool avoids_control,
                                         struct bpe_scratch *scratch)
{
    scratch->symbols.length = scratch->tree.length = 0;
    struct merging window = {
        .bpe = bpe,
        .symbols = buffer_extend(&scratch->symbols, count * sizeof *window.symbols),
        .tree = buffer_extend(&scratch->tree, count * sizeof *window.tree * 2),
        .count = count,
        .avoids_control = avoids_control && bpe->merges_to_control,
    };
    if (!window.symbols || !window.tree) return NULL;
    for (uint32_t index = 0; index < count; index++)
        window.symbols[index] = (struct symbol){
            .id = letters[index],
            .previous = index ? index - 1 : NO_SYMBOL,
            .next = index + 1 < count ? index + 1 : NO_SYMBOL,
        };
    for (uint32_t index = 0; index < count; index++)
        window.tree[window.count + index] = rank_symbol(&window, index);
    for (size_t node = count - 1; node > 0; node--)
        window.tree[node] = MIN(window.tree[2 * node], window.tree[2 * node + 1]);
    while (window.tree[1] < NO_MERGE)
        merge_best(&window);
    return window.symbols;
}

/* A word can be a whole document, so it is merged a window at a time, which keeps the time linear
 * and the work in cache. Each window starts a few tokens back. If the first of those comes out as
 * before, the result is exact: the earliest merge across a boundary depends only on the two tokens
 * beside it, and every two neighbours were made together in one window. If not, it goes further
 * back. */
static bool merge_word(const struct bpe *bpe, const uint32_t *letters, uint32_t count,
                       bool avoids_control, struct bpe_scratch *scratch, struct buffer *ids)
{
    struct buffer *starts = &scratch->starts; /* of the word's tokens so far, in letters */
    starts->length = 0;
    size_t word_start = ids->length, overlap = OVERLAP_TOKENS;
    for (uint32_t reached = 0; reached < count;) {
        size_t kept = starts->length / sizeof(uint32_t);
        kept -= MIN(kept, overlap);
        size_t kept_bytes = kept * sizeof(uint32_t);
        uint32_t start = kept ? ((const uint32_t *)starts->data)[kept] : 0;
        uint32_t end = reached + MIN(count - reached, MAX(WINDOW_LETTERS, reached - start));
        const struct symbol *symbols =
            merge_window(bpe, letters + start, end - start, avoids_control, scratch);
        if (!symbols) return false;
        if (kept && symbols[0].id != ((const uint32_t *)(ids->data + word_start))[kept]) {
            overlap *= 2;
            continue;
        }
        starts->length = kept_bytes;
        ids->length = word_start + kept_bytes;
        for (uint32_t index = 0; index != NO_SYMBOL; index = symbols[index].next) {
            buffer_append(ids, &symbols[index].id, sizeof(uint32_t));
            if (end < count) buffer_append(starts, &(uint32_t){start + index}, sizeof(uint32_t));
        }
        if (ids->failed || starts->failed) return false;
        reached = end;
        overlap = OVERLAP_TOKENS;
    }
    return true;
}

void bpe_encode(const struct bpe *bpe, struct text word, bool avoids_control,
                struct bpe_scratch *scratch, struct buffer *ids)
{
    uint32_t whole = bpe->ignore_merges ? vocabulary_find(bpe->vocabulary, word) : NO_TOKEN;
    if (whole != NO_TOKEN && !(avoids_control && vocabulary_is_control(bpe->vocabulary, whole))) {
        buffer_append(ids, &whole, sizeof whole);
        return;
    }
    scratch->letters.length = 0;
    uint32_t *letters = buffer_extend(&scratch->letters, word.length * sizeof *letters);
    if (!letters ||
        !merge_word(bpe, letters, alphabet_spell(&bpe->alphabet, word, avoids_control, letters),
                    avoids_control, scratch, ids))
        ids->failed = true;
}

void bpe_scratch_free(struct bpe_scratch *scratch)
{
    buffer_free(&scratch->letters);
    buffer_free(&scratch->symbols);
    buffer_free(&scratch->tree);
    buffer_free(&scratch->starts);
}
