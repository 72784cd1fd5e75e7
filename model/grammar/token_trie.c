#include "model/grammar/token_trie.h"

#include <stdlib.h>

/* Below this, counting into 257 buckets costs more than comparing. */
enum { FEW_SPELLINGS = 24, BUCKET_COUNT = UINT8_MAX + 2 };

/* A spelling that has ended comes before any byte. */
static uint32_t bucket_at(const struct spelling *spelling, uint32_t depth)
{
    return depth < spelling->length ? spelling->bytes[depth] + 1 : 0;
}

static uint32_t shared_length(const struct spelling *a, const struct spelling *b, uint32_t known)
{
    while (known < a->length && known < b->length && a->bytes[known] == b->bytes[known])
        known++;
    return known;
}

static void insertion_sort(struct spelling *spellings, uint32_t count, uint32_t depth)
{
    for (uint32_t i = 1; i < count; i++) {
        struct spelling moved = spellings[i];
        uint32_t place = i;
        for (; place > 0; place--) {
            uint32_t shared = shared_length(&spellings[place - 1], &moved, depth);
            if (bucket_at(&spellings[place - 1], shared) <= bucket_at(&moved, shared)) break;
            spellings[place] = spellings[place - 1];
        }
        spellings[place] = moved;
    }
}

/* The spellings agree in their first `depth` bytes. */
static void radix_sort(struct spelling *spellings, struct spelling *scratch, uint32_t count,
                       uint32_t depth)
{
    if (count <= FEW_SPELLINGS) {
        insertion_sort(spellings, count, depth);
        return;
    }
    uint32_t places[BUCKET_COUNT + 1] = {0};
    for (uint32_t i = 0; i < count; i++)
        places[bucket_at(&spellings[i], depth) + 1]++;
    for (uint32_t bucket = 1; bucket < BUCKET_COUNT; bucket++)
        places[bucket] += places[bucket - 1];
    for (uint32_t i = 0; i < count; i++)
        scratch[places[bucket_at(&spellings[i], depth)]++] = spellings[i];
    memcpy(spellings, scratch, count * sizeof *spellings);
    for (uint32_t bucket = 1; bucket < BUCKET_COUNT; bucket++) {
        uint32_t start = places[bucket - 1], size = places[bucket] - start;
        if (size > 1) radix_sort(spellings + start, scratch, size, depth + 1);
    }
}

/* How many nodes spelling `index` shares with the one before. It keeps its last to itself. */
static uint32_t shared_nodes(const struct spelling *sorted, uint32_t index)
{
    uint32_t shared = index ? shared_length(&sorted[index - 1], &sorted[index], 0) : 0;
    return MIN(shared, sorted[index].length - 1u);
}

static void lay_out(struct token_trie *trie, const struct spelling *sorted, uint32_t count)
{
    uint32_t path[LONGEST_TOKEN_BYTES], depth = 0, next = 0;
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t shared = shared_nodes(sorted, i); depth > shared;)
            trie->nodes[path[--depth]].after = next;
        for (; depth < sorted[i].length; depth++) {
            path[depth] = next;
            trie->nodes[next++] = (struct trie_node){
                .after = trie->node_count, .depth = depth, .byte = sorted[i].bytes[depth]};
        }
        trie->nodes[next - 1].token = sorted[i].token;
        trie->nodes[next - 1].has_token = true;
        for (uint32_t j = depth; j-- > 0 && trie->nodes[path[j]].longest < sorted[i].characters;)
            trie->nodes[path[j]].longest = sorted[i].characters;
    }
}

bool token_trie_build(struct token_trie *trie, struct spelling *spellings, uint32_t count)
{
    *trie = (struct token_trie){0};
    if (!count) return true;
    struct spelling *scratch = malloc(count * sizeof *scratch);
    if (!scratch) return false;
    radix_sort(spellings, scratch, count, 0);
    free(scratch);
    for (uint32_t i = 0; i < count; i++)
        trie->node_count += spellings[i].length - shared_nodes(spellings, i);
    trie->nodes = malloc(trie->node_count * sizeof *trie->nodes);
    if (trie->nodes) lay_out(trie, spellings, count);
    return trie->nodes != NULL;
}
