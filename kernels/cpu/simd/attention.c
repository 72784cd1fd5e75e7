/* Attention for a tile of rows and one KV head, the same for prefill and decode.
 *
 * A key that a query does not see has a weight of exactly zero, and a key tile of which it sees
 * nothing leaves its partial as it was. So a query's bits do not depend on the queries beside it.
 */
#include "kernels/cpu/simd/entries.h"
#include "kernels/cpu/simd/tile.h"

enum {
    MOST_HEAD_BLOCKS = SLUICE_MAX_HEAD_SIZE / BLOCK_SIZE,
    MOST_TILE_BLOCKS = 2 * KEY_TILE_PAGES * MOST_HEAD_BLOCKS,
};

struct key_tile {
    struct key_range keys;
    uint32_t first_page, page_count;
    /* In the order of use: keys by page, then values by block of the head. */
    const struct block *blocks[MOST_TILE_BLOCKS];
    /* To prefetch meanwhile: as many pages that come later, in the order of memory. Taken as
     * planes, they are several long streams. */
    const struct strip *ahead[STRIPS * MOST_TILE_BLOCKS];
    uint32_t query_count; /* of the task */
};

/* Up to TILE_ROWS queries against the pages of a key tile that some of them see. */
struct query_tile {
    uint32_t first_query, query_count;
    uint32_t first_page, page_count;
    alignas(floats) float scores[TILE_ROWS][KEY_TILE];
    alignas(floats) float weights[TILE_ROWS * KEY_TILE]; /* as operands */
};

static uint32_t head_of(const struct attention_task *task, uint32_t query)
{
    return task->kv_head * group_size(&task->plan->options) +
           query % group_size(&task->plan->options);
}

static int64_t position_of(const struct attention_task *task, uint32_t query)
{
    uint32_t row = query / group_size(&task->plan->options);
    return task->members ? task->members[row].position : (int64_t)task->tile->first_position + row;
}

static struct key_range keys_seen(const struct attention_task *task, struct key_range within,
                                  uint32_t first_query, uint32_t last_query)
{
    return keys_in_reach(within, position_of(task, first_query), position_of(task, last_query),
                         task->plan->reach_left, task->plan->reach_right);
}

static void store_query(const struct attention_task *task, uint32_t query)
{
    const struct sluice_kv_format *format = &task->plan->options.format;
    struct sluice_rows rows = task->input->queries;
    size_t row = query / group_size(&task->plan->options);
    row = task->members ? task->members[row].row : task->tile->first_row + row;
    size_t first = rows_index(&rows, row, head_of(task, query));
    size_t width = task->queries.depth_blocks * BLOCK_SIZE, head_size = format->head_size;
    alignas(floats) float values[SLUICE_MAX_HEAD_SIZE];
    memset(values + width - BLOCK_SIZE, 0, BLOCK_SIZE * sizeof(float));
    for (size_t i = 0; i < head_size; i++)
        values[i] = dtype_load(rows.data, rows.dtype, first + i);
    for (size_t i = 0; i < width; i += LANES)
        operand_store(task->queries, format->dtype, query, i, floats_load(values + i));
}

static struct head_keys own_keys(const struct attention_task *task)
{
    return (struct head_keys){task->tile->table_offset, task->kv_head, task->keys};
}

static const struct block *keys_of_page(const struct attention_task *task, struct head_keys head,
                                        uint32_t page)
{
    return page_keys(&task->input->pages, &task->plan->options.format,
                     task->input->tables[(size_t)head.table_offset + page], head.kv_head);
}

/* The page a key tile further on, in this task or the next. If there is none, `page` itself. */
static const struct block *page_ahead(const struct attention_task *task, uint32_t page)
{
    uint32_t end = blocks_for(task->keys.end);
    uint32_t later = page + MIN(KEY_TILE_PAGES, end - task->keys.begin / BLOCK_SIZE);
    if (later < end) return keys_of_page(task, own_keys(task), later);
    struct key_range next = task->next.keys;
    later += next.begin / BLOCK_SIZE - end;
    if (next.begin < next.end && later < blocks_for(next.end))
        return keys_of_page(task, task->next, later);
    return keys_of_page(task, own_keys(task), page);
}

static void list_blocks(const struct attention_task *task, struct key_tile *tile)
{
    uint32_t head_blocks = task->queries.depth_blocks, page_strips = 2 * head_blocks * STRIPS;
    tile->first_page = tile->keys.begin / BLOCK_SIZE;
    tile->page_count = blocks_for(tile->keys.end) - tile->first_page;
    const struct block **values = tile->blocks + tile->page_count * head_blocks;
    for (uint32_t page = 0; page < tile->page_count; page++) {
        const struct block *keys = keys_of_page(task, own_keys(task), tile->first_page + page);
        for (uint32_t i = 0; i < head_blocks; i++) {
            tile->blocks[page * head_blocks + i] = keys + i;
            values[i * tile->page_count + page] = keys + head_blocks + i;
        }
        const struct strip *ahead = (const void *)page_ahead(task, tile->first_page + page);
        for (uint32_t i = 0; i < page_strips; i++)
            tile->ahead[page * page_strips + i] = ahead + i;
    }
}

/* For a query tile's product with keys or values. */
static struct tile start_tile(const struct attention_task *task, const struct key_tile *keys,
                              const struct query_tile *queries)
{
    return (struct tile){
        .dtype = task->plan->options.format.dtype,
        .row_count = queries->query_count,
        .ahead.plane_strips = (size_t)2 * keys->page_count * task->queries.depth_blocks,
        .pass = {queries->first_query, keys->query_count},
    };
}

static void score(const struct attention_task *task, const struct key_tile *keys,
                  struct query_tile *queries)
{
    struct tile tile = start_tile(task, keys, queries);
    tile.operands = operand_at(task->queries, tile.dtype, queries->first_query, 0);
    tile.depth_blocks = task->queries.depth_blocks;
    tile.stride = KEY_TILE;
    for (uint32_t i = 0; i < queries->page_count; i++) {
        uint32_t page = queries->first_page + i - keys->first_page;
        tile.blocks.list = keys->blocks + page * tile.depth_blocks;
        tile.ahead.list = keys->ahead + page * tile.depth_blocks;
        tile.sums = queries->scores[0] + i * BLOCK_SIZE;
        tile_multiply(&tile);
    }
}

/* What finish_scores() comes to for most keys. */
static float scale_scores(float scale, uint32_t key_count, float *scores)
{
    floats largest = floats_splat(-INFINITY);
#pragma GCC unroll 4
    for (size_t i = 0; i < key_count; i += LANES) {
        floats value = floats_load(scores + i) * scale;
        floats_store(scores + i, value);
        largest = floats_max(value, largest);
    }
    return floats_largest(largest);
}

/* Turns dot products into scores, in place, and returns the largest. `scores[0]` is `first_key`. */
static float finish_scores(const struct attention_task *task, uint32_t query, struct key_range seen,
                           uint32_t first_key, uint32_t key_count, float *scores)
{
    const struct sluice_input *input = task->input;
    float softcap = input->softcap, scale = softcap > 0 ? input->scale / softcap : input->scale;
    float slope = input->alibi_slopes ? input->alibi_slopes[head_of(task, query)] : 0;
    bool sees_all = seen.begin <= first_key && first_key + key_count <= seen.end;
    if (sees_all && !(softcap > 0) && slope == 0) return scale_scores(scale, key_count, scores);
    int64_t position = position_of(task, query);
    floats largest = floats_splat(-INFINITY);
    for (uint32_t i = 0; i < key_count; i += LANES) {
        uint32_t key = first_key + i;
        floats value = floats_load(scores + i) * scale;
        if (softcap > 0) value = softcap * floats_tanh(value);
        if (slope != 0) {
            mask distance = lane_numbers() + (int32_t)(key - position);
            value -= slope * floats_abs(__builtin_convertvector(distance, floats));
        }
        if (key < seen.begin || key + LANES > seen.end) {
            mask lanes = lane_numbers() + (int32_t)key;
            mask is_seen = (lanes >= (int32_t)seen.begin) & (lanes < (int32_t)seen.end);
            value = floats_select(is_seen, value, floats_splat(-INFINITY));
        }
        floats_store(scores + i, value);
        largest = floats_max(value, largest);
    }
    return floats_largest(largest);
}

/* Stores a query's weights, and brings its partial to the maximum that they are relative to. */
ALWAYS_INLINE void weigh_query(const struct attention_task *task, const struct key_tile *keys,
                               struct query_tile *queries, uint32_t index, enum sluice_dtype dtype)
{
    uint32_t query = queries->first_query + index, key_count = queries->page_count * BLOCK_SIZE;
    struct softmax *partial = &task->partials[query];
    float *scores = queries->scores[index];
    float largest = finish_scores(task, query, keys_seen(task, keys->keys, query, query),
                                  queries->first_page * BLOCK_SIZE, key_count, scores);
    if (largest > partial->maximum) {
        if (partial->sum != 0) {
            float kept = expf(partial->maximum - largest), *accumulator = partial->accumulator;
            partial->sum *= kept;
            for (uint32_t i = 0; i < task->queries.depth_blocks * BLOCK_SIZE; i += LANES)
                floats_store(accumulator + i, floats_load(accumulator + i) * kept);
        }
        partial->maximum = largest;
    }
    float shift = partial->maximum == -INFINITY ? 0 : partial->maximum;
    struct operands weights = {queries->weights, .depth_blocks = KEY_TILE_PAGES};
    floats sum = {0};
    for (size_t page = 0; page < queries->page_count; page++) {
#pragma GCC unroll 4
        for (size_t lane = 0; lane < BLOCK_SIZE; lane += LANES) {
            floats weight = floats_exp(floats_load(scores + page * BLOCK_SIZE + lane) - shift);
            operand_store(weights, dtype, index, page * BLOCK_SIZE + lane, weight);
            sum += weight;
        }
    }
    partial->sum += floats_sum(sum);
}

/* Slots outside `keys` may hold NaN, which a weight of zero would not silence. For a page that has
 * any, makes a copy in which they are zero. */
static const struct block *without_unseen(const struct block *values, enum sluice_dtype dtype,
                                          uint32_t page, struct key_range keys, struct block *copy)
{
    uint32_t first = page * BLOCK_SIZE;
    if (first >= keys.begin && first + BLOCK_SIZE <= keys.end) return values;
    for (uint32_t slot = 0; slot < BLOCK_SIZE; slot += 2) {
        uint32_t even = first + slot >= keys.begin && first + slot < keys.end ? ~0u : 0;
        uint32_t odd = first + slot + 1 >= keys.begin && first + slot + 1 < keys.end ? ~0u : 0;
        for (uint32_t i = 0; i < 2 * BLOCK_SIZE; i += 2 * LANES) {
            uint32_t keep = dtype == SLUICE_BF16 ? (even & 0xffff) | odd << 16
                            : i < BLOCK_SIZE     ? even
                                                 : odd;
            words kept = words_load(values->values + slot * BLOCK_SIZE + i) & keep;
            memcpy(copy->values + slot * BLOCK_SIZE + i, &kept, sizeof kept);
        }
    }
    return copy;
}

static void add_values(const struct attention_task *task, const struct key_tile *keys,
                       const struct query_tile *queries)
{
    uint32_t head_blocks = task->queries.depth_blocks, last = queries->page_count - 1;
    const struct block *values[KEY_TILE_PAGES];
    struct block edges[2];
    struct tile tile = start_tile(task, keys, queries);
    tile.operands = queries->weights;
    tile.depth_blocks = queries->page_count;
    tile.blocks.list = values;
    tile.stride = head_blocks * BLOCK_SIZE;
    tile.accumulates = true;
    for (uint32_t block = 0; block < head_blocks; block++) {
        uint32_t first =
            (head_blocks + block) * keys->page_count + queries->first_page - keys->first_page;
        for (uint32_t i = 0; i <= last; i++)
            values[i] = without_unseen(keys->blocks[first + i], tile.dtype, queries->first_page + i,
                                       keys->keys, &edges[i == last]);
        tile.ahead.list = keys->ahead + first;
        tile.sums = task->partials[queries->first_query].accumulator + block * BLOCK_SIZE;
        tile_multiply(&tile);
    }
}

static void add_key_tile(const struct attention_task *task, struct key_range range,
                         uint32_t query_count)
{
    struct key_tile keys;
    keys.keys = range;
    keys.query_count = query_count;
    list_blocks(task, &keys);
    struct query_tile queries;
    for (uint32_t first = 0; first < query_count; first += TILE_ROWS) {
        queries.first_query = first;
        queries.query_count = MIN(TILE_ROWS, query_count - first);
        struct key_range seen = keys_seen(task, range, first, first + queries.query_count - 1);
        if (seen.begin >= seen.end) continue;
        queries.first_page = seen.begin / BLOCK_SIZE;
        queries.page_count = blocks_for(seen.end) - queries.first_page;
        score(task, &keys, &queries);
        for (uint32_t i = 0; i < queries.query_count; i++) {
            if (task->plan->options.format.dtype == SLUICE_BF16)
                weigh_query(task, &keys, &queries, i, SLUICE_BF16);
            else
                weigh_query(task, &keys, &queries, i, SLUICE_FP16);
        }
        add_values(task, &keys, &queries);
    }
}

void PER_BUILD(attend)(const struct attention_task *task)
{
    uint32_t query_count = task->tile->row_count * group_size(&task->plan->options);
    for (uint32_t query = 0; query < query_count; query++)
        store_query(task, query);

    for (uint32_t key = task->keys.begin; key < task->keys.end;) {
        uint32_t split_end = MIN(split_next(task->plan->grid, key), task->keys.end);
        for (uint32_t query = 0; query < query_count; query++)
            softmax_reset(&task->partials[query], task->queries.depth_blocks * BLOCK_SIZE);
        while (key < split_end) {
            struct key_range range = {key, MIN((key / KEY_TILE + 1) * KEY_TILE, split_end)};
            add_key_tile(task, range, query_count);
            key = range.end;
        }
        for (uint32_t query = 0; query < query_count; query++)
            softmax_fold(&task->states[query], &task->partials[query],
                         task->plan->options.format.head_size);
    }
}
