/* A block's packed query rows: where they come from, what they see and where they go. */
#pragma once

#include "kernels/cuda/attention_keys.cuh"
#include "kernels/cuda/attention_softmax.cuh"
#include "kernels/cuda/rows.cuh"

/* How much of a row's chunk is inside the head. */
DEVICE_INLINE uint32_t chunk_bytes(uint32_t head_size, uint32_t column)
{
    uint32_t first = column * CHUNK_ELEMENTS;
    return first < head_size ? min(head_size - first, CHUNK_ELEMENTS) * 2 : 0;
}

/* One query head of one row of the batch. Rows past the block's count see no key. */
struct packed_row {
    key_range keys;
    int32_t position;
    float slope, sink;
    uint32_t row, head;
};

/* Up to ROWS packed rows of a tile, all of one KV head. */
template <uint32_t ROWS>
struct query_block {
    uint32_t kv_head;
    uint32_t first, count; /* among the tile's packed rows; `count` may be 0 */

    /* `index` is below call.blocks_per_work. */
    DEVICE_METHOD query_block(const attention_call &call, const plan_tile &tile, uint32_t index)
    {
        uint32_t all = tile.row_count * call.group_size.value;
        kv_head = divide(index, call.blocks_per_head);
        /* Last rows first: under a causal mask they take longest. */
        first = min(((kv_head + 1) * call.blocks_per_head.value - 1 - index) * ROWS, all);
        count = min(all - first, ROWS);
    }

    DEVICE_METHOD uint32_t row_in_tile(const attention_call &call, uint32_t i) const
    {
        return divide(first + i, call.group_size);
    }

    DEVICE_METHOD uint32_t row_in_batch(const attention_call &call, const plan_tile &tile,
                                        uint32_t i) const
    {
        uint32_t row = tile.first_row + row_in_tile(call, i);
        return call.members && i < count ? call.members[row].row : row;
    }

    DEVICE_METHOD uint32_t head(const attention_call &call, uint32_t i) const
    {
        return (kv_head - row_in_tile(call, i)) * call.group_size.value + first + i;
    }

    /* From the left edge of what row `from` sees to the right edge of what row `to` sees. */
    DEVICE_METHOD key_range keys(const attention_call &call, const attention_batch &batch,
                                 const plan_tile &tile, uint32_t from, uint32_t to) const
    {
        int64_t position = tile.first_position;
        return keys_in_reach(tile.keys, position + row_in_tile(call, from),
                             position + row_in_tile(call, to), batch.reach_left, batch.reach_right);
    }

    /* The keys whose scores need no more than a positive scale, in any of the rows. */
    DEVICE_METHOD key_range plain_keys(const attention_call &call, const attention_batch &batch,
                                       const plan_tile &tile) const
    {
        const sluice_input &input = call.input;
        if (input.scale <= 0 || input.softcap != 0 || input.alibi_slopes) return {0, 0};
        return keys(call, batch, tile, count - 1, 0);
    }

    DEVICE_METHOD void describe(packed_row (&rows)[ROWS], const attention_call &call,
                                const attention_batch &batch, const plan_tile &tile) const
    {
        static_assert(ROWS <= ATTENTION_THREADS);
        uint32_t i = threadIdx.x;
        if (i >= ROWS) return;
        packed_row row = {};
        if (i < count) {
            row.keys = keys(call, batch, tile, i, i);
            row.position = (int32_t)(tile.first_position + row_in_tile(call, i));
            if (call.members)
                row.position = call.members[tile.first_row + row_in_tile(call, i)].position;
            row.row = row_in_batch(call, tile, i);
            row.head = head(call, i);
            row.slope = call.input.alibi_slopes ? call.input.alibi_slopes[row.head] : 0;
            row.sink = sink_of(call.output, row.head);
        }
        rows[i] = row;
    }

    /* Starts to fill `queries`, with zeros past the block's rows and past the head. */
    template <sluice_dtype TYPE, uint32_t HEAD>
    DEVICE_METHOD void load(head_tile<ROWS, HEAD> &queries, const attention_call &call,
                            const plan_tile &tile) const
    {
        constexpr uint32_t COLUMNS = HEAD / CHUNK_ELEMENTS;
        const sluice_rows &rows = call.input.queries;
        bool can_copy = rows.dtype == TYPE && rows_are_aligned(rows, CHUNK_ELEMENTS);
        uint32_t column = threadIdx.x % COLUMNS;
#pragma unroll 1
        for (uint32_t i = threadIdx.x / COLUMNS; i < ROWS; i += ATTENTION_THREADS / COLUMNS) {
            uint32_t bytes = i < count ? chunk_bytes(call.format.head_size, column) : 0;
            size_t index = rows_index(&rows, row_in_batch(call, tile, i), head(call, i)) +
                           column * CHUNK_ELEMENTS;
            if (can_copy) {
                copy_async(queries.at(i, column), (uint16_t *)rows.data + index, bytes);
                continue;
            }
            auto *elements = reinterpret_cast<uint16_t *>(queries.at(i, column));
#pragma unroll 1
            for (uint32_t j = 0; j < CHUNK_ELEMENTS; j++)
                elements[j] = 2 * j < bytes ? narrow_to(TYPE, rows_load(rows, index + j)) : 0;
        }
    }
};

DEVICE_INLINE size_t head_index(const attention_call &call, const packed_row &row)
{
    return (size_t)row.row * call.query_heads + row.head;
}

/* A row of the state that the call adds to. */

DEVICE_INLINE softmax_total state_total(const attention_call &call, const packed_row &row)
{
    return {call.state_maximum[head_index(call, row)], call.state_sum[head_index(call, row)]};
}

DEVICE_INLINE const float *state_accumulator(const attention_call &call, const packed_row &row)
{
    return static_cast<const float *>(call.output.rows.data) +
           head_index(call, row) * call.format.head_size;
}

/* Writes one row to the call's output or state. Several threads may share the row. */
struct row_writer {
    const attention_call &call;
    size_t first;
    float factor = 1;

    /* One of the threads, the leader, also writes the LSE or the total. */
    DEVICE_METHOD row_writer(const attention_call &own_call, const packed_row &row,
                             softmax_total total, bool is_leader)
        : call(own_call), first(rows_index(&call.output.rows, row.row, row.head))
    {
        if (!call.accumulates) {
            softmax_end end = finish_softmax(total, row.sink);
            factor = end.factor;
            if (is_leader && call.output.lse) call.output.lse[head_index(call, row)] = end.lse;
        } else if (is_leader) {
            call.state_maximum[head_index(call, row)] = total.maximum;
            call.state_sum[head_index(call, row)] = total.sum;
        }
    }

    /* Four columns of the accumulator, from `column` on. */
    template <sluice_dtype TYPE>
    DEVICE_METHOD void write(uint32_t column, float4 sums) const
    {
        const sluice_rows &rows = call.output.rows;
        float4 out = {sums.x * factor, sums.y * factor, sums.z * factor, sums.w * factor};
        uint32_t head_size = call.format.head_size;
        if (rows.dtype == TYPE && rows_are_aligned(rows, 4) && column + 4 <= head_size) {
            *reinterpret_cast<uint2 *>((uint16_t *)rows.data + first + column) = {
                pack_pair<TYPE>(out.x, out.y), pack_pair<TYPE>(out.z, out.w)};
            return;
        }
#pragma unroll 1
        for (uint32_t i = column; i < min(column + 4, head_size); i++) {
            rows_store(rows, first + i, out.x);
            out = {out.y, out.z, out.w, 0};
        }
    }
};
