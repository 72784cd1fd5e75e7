/* Flash-decode. Persistent blocks draw pieces of work, each a run of keys for the packed rows of
 * one KV head. A block's warps divide the keys of each step. At the end of a split their states
 * fold into one, and that folds into the block's result. If a tile was cut into several pieces,
 * each writes its result as a partial, and the last block to arrive folds them in order. Keys that
 * several tiles share are a launch of their own before that, which only writes partials. */
#include "kernels/cuda/attention_warp.cuh"
#include "kernels/cuda/launch.cuh"

namespace
{

template <sluice_dtype TYPE, page_packing PACKING, uint32_t HEAD, uint32_t ROWS>
struct decode {
    static constexpr uint32_t RESIDENT_BLOCKS = DECODE_RESIDENT_BLOCKS(HEAD, ROWS);
    /* Two steps of 32 KiB are in flight. */
    static constexpr uint32_t STAGES = 2, KEYS = 8192 / HEAD;
    /* Warps divide a wide head's columns too, each scoring the same keys. */
    static constexpr uint32_t WARP_COLUMNS = MIN(HEAD, 128), COLUMN_WARPS = HEAD / WARP_COLUMNS;
    static constexpr uint32_t KEY_WARPS = ATTENTION_WARPS / COLUMN_WARPS;
    static constexpr uint32_t WARP_KEYS = KEYS / KEY_WARPS;
    /* The result is dealt to the threads in slices of four columns. */
    static constexpr uint32_t ROW_SLICES = HEAD / 4, SLICES = ROWS * ROW_SLICES / ATTENTION_THREADS;

    using softmax = warp_softmax<TYPE, HEAD, ROWS, WARP_KEYS, WARP_COLUMNS>;

    union stage {
        struct {
            head_tile<KEYS, HEAD> keys, values;
        } step;
        float_tile<KEY_WARPS * ROWS, HEAD> warp_accumulators;
    };

    struct memory {
        stage stages[STAGES];
        head_tile<ROWS, HEAD> queries;
        softmax_total warp_totals[KEY_WARPS * ROWS];
        packed_row rows[ROWS];
        uint32_t next_item;
        bool arrived_last;
    };

    const attention_call &call;
    const attention_batch &batch;
    memory &shared;
    const attention_work work;
    const uint32_t block_index; /* among those of its work */
    const query_block<ROWS> block;
    softmax_slice result[SLICES];

    /* Reads only the plan, which no kernel writes. */
    DEVICE_METHOD decode(const attention_call &own_call, const attention_batch &own_batch,
                         uint32_t item)
        : call(own_call), batch(own_batch), shared(*shared_memory<memory>()),
          work(call.work[batch.first_work + item / call.blocks_per_work]),
          block_index(item % call.blocks_per_work), block(call, work.tile, block_index)
    {
    }

    DEVICE_INLINE uint32_t key_warp()
    {
        return threadIdx.x / WARP_LANES / COLUMN_WARPS;
    }

    DEVICE_INLINE uint32_t warp_column()
    {
        return threadIdx.x / WARP_LANES % COLUMN_WARPS * WARP_COLUMNS;
    }

    /* Calls visit(slice, row, column) for the thread's slices of the result. */
    template <typename Visit>
    DEVICE_METHOD void for_each_slice(Visit visit)
    {
#pragma unroll
        for (uint32_t i = 0; i < SLICES; i++) {
            uint32_t row = (i * ATTENTION_THREADS + threadIdx.x) / ROW_SLICES;
            if (row < block.count) visit(result[i], row, threadIdx.x % ROW_SLICES * 4);
        }
    }

    DEVICE_METHOD void start_result()
    {
#pragma unroll
        for (softmax_slice &slice : result)
            slice = empty_slice();
        if (!call.accumulates) return;
        block_barrier();
        for_each_slice([&](softmax_slice &slice, uint32_t row, uint32_t column) {
            const float *sums = state_accumulator(call, shared.rows[row]);
            auto at = [&](uint32_t i) { return i < call.format.head_size ? sums[i] : 0; };
            slice = {{at(column), at(column + 1), at(column + 2), at(column + 3)},
                     state_total(call, shared.rows[row])};
        });
    }

    /* The warps meet in a stage that they have all finished reading. */
    DEVICE_METHOD void fold_split(softmax &state, stage &spent)
    {
        softmax::for_each_row([&](uint32_t tile, uint32_t half) {
            if (softmax::own_row(tile, half) >= block.count) return;
            uint32_t row = key_warp() * ROWS + softmax::own_row(tile, half);
            state.store_row(tile, half, spent.warp_accumulators, row, warp_column());
            if (warp_column() + softmax::own_column() == 0)
                shared.warp_totals[row] = state.totals[tile][half];
        });
        state.reset();
        block_barrier();
        for_each_slice([&](softmax_slice &slice, uint32_t row, uint32_t column) {
            auto of_warp = [&](uint32_t warp) -> softmax_slice {
                return {*spent.warp_accumulators.at(row, column / 4, warp * ROWS),
                        shared.warp_totals[warp * ROWS + row]};
            };
            softmax_slice split = of_warp(0);
#pragma unroll
            for (uint32_t warp = 1; warp < KEY_WARPS; warp++)
                split = fold(split, of_warp(warp));
            slice = fold(slice, split);
        });
        block_barrier();
    }

    DEVICE_METHOD void walk_keys(key_range keys)
    {
        const uint32_t *table = call.input.tables + work.tile.table_offset;
        const uint16_t *own_chunk = own_key_chunk<HEAD, PACKING>(call, block.kv_head);
        key_walk<KEYS> ahead(batch.grid, keys);
        page_window<KEYS, PACKING> pages;
        pages.open(table, ahead.step, keys.end);
        /* Starts the next step's copies, and returns that step. */
        auto load_step = [&](stage &to) {
            key_walk<KEYS> loaded = ahead;
            pages.template load<HEAD>(to.step.keys, call, loaded.step, own_chunk, PAGE_KEYS);
            pages.template load<HEAD>(to.step.values, call, loaded.step, own_chunk, PAGE_VALUES);
            copy_commit();
            ahead.advance(batch.grid, keys.end);
            pages.follow(table, ahead.step, keys.end);
            return loaded;
        };
        block.template load<TYPE, HEAD>(shared.queries, call, work.tile);
        key_walk<KEYS> walk = load_step(shared.stages[0]), next = load_step(shared.stages[1]);
        block.describe(shared.rows, call, batch, work.tile);
        start_result();

        key_range plain_keys = block.plain_keys(call, batch, work.tile);
        softmax state;
        state.reset();
        for (uint32_t turn = 0; !walk.is_over(); turn++) {
            stage &current = shared.stages[turn % STAGES];
            uint32_t first_key = key_warp() * WARP_KEYS;
            copy_wait<STAGES - 1>();
            pages.template widen<HEAD>(current.step.keys);
            pages.template widen<HEAD>(current.step.values);
            block_barrier();
            state.score(shared.queries, 0, current.step.keys, first_key);
            state.weigh(state.template adjust<KEYS>(call.input, shared.rows, plain_keys, walk.step,
                                                    first_key));
            state.add_values(current.step.values, first_key, warp_column());
            block_barrier();
            if (walk.ends_split()) fold_split(state, current);
            walk = next;
            next = load_step(current);
        }
        copy_wait<0>();
        block_barrier();
    }

    DEVICE_METHOD void write_slice(const softmax_slice &slice, uint32_t row, uint32_t column)
    {
        row_writer writer(call, shared.rows[row], slice.total, column == 0);
        writer.write<TYPE>(column, slice.accumulator);
    }

    /* Of a packed row, in the scratch's [partial row, query head] arrays. */
    DEVICE_METHOD size_t partial_index(uint32_t first_partial, uint32_t row) const
    {
        uint32_t offset = block.row_in_tile(call, row);
        if (call.members) offset = call.members[work.tile.first_row + offset].first_partial;
        size_t partial_row = first_partial + offset;
        return partial_row * call.query_heads + shared.rows[row].head;
    }

    DEVICE_METHOD float4 *partial_accumulator(size_t index, uint32_t column) const
    {
        return reinterpret_cast<float4 *>(call.scratch.accumulators + index * HEAD + column);
    }

    DEVICE_METHOD float2 *partial_total(size_t index) const
    {
        return reinterpret_cast<float2 *>(call.scratch.totals) + index;
    }

    DEVICE_METHOD void write_partial()
    {
        for_each_slice([&](const softmax_slice &slice, uint32_t row, uint32_t column) {
            size_t index = partial_index(work.piece.partial, row);
            *partial_accumulator(index, column) = slice.accumulator;
            if (column == 0) *partial_total(index) = {slice.total.maximum, slice.total.sum};
        });
    }

    /* Whether the tile's other pieces have all written their partials. */
    DEVICE_METHOD bool arrives_last()
    {
        block_barrier();
        if (threadIdx.x == 0) {
            uint32_t *arrivals =
                call.scratch.arrivals + work.piece.tile * call.blocks_per_work + block_index;
            uint32_t last = work.tile.piece_count - work.tile.shared_pieces - 1;
            device_fence();
            shared.arrived_last = atomic_count(arrivals, last) == last;
            device_fence();
        }
        block_barrier();
        return shared.arrived_last;
    }

    /* All lanes of a warp call this together. */
    DEVICE_METHOD softmax_slice fold_partials(uint32_t row, uint32_t column) const
    {
        size_t index = partial_index(work.tile.first_partial, row);
        uint32_t stride = work.tile.row_count * call.query_heads;
        softmax_slice folded = empty_slice();
        for (int left = work.tile.piece_count; left > 0; left -= FOLD_LANES) {
            int place = threadIdx.x % FOLD_LANES;
            float2 total = {-INFINITY, 0};
            if (place < left) total = load_from_l2(partial_total(index + place * stride));
            const float4 *first = partial_accumulator(index, column);
            float4 accumulators[FOLD_LANES] = {};
#pragma unroll
            for (int i = 0; i < (int)FOLD_LANES; i++)
                if (i < left) accumulators[i] = load_from_l2(first + i * stride * ROW_SLICES);
            folded = fold_together(folded, accumulators, {total.x, total.y});
            index += FOLD_LANES * stride;
        }
        return folded;
    }

    DEVICE_METHOD void merge_partials()
    {
        uint32_t slices = block.count * ROW_SLICES;
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < ROUND_UP(slices, WARP_LANES); i += ATTENTION_THREADS) {
            uint32_t row = min(i / ROW_SLICES, block.count - 1), column = i % ROW_SLICES * 4;
            softmax_slice merged = fold_partials(row, column);
            if (i < slices) write_slice(merged, row, column);
        }
    }

    DEVICE_METHOD void run()
    {
        /* Adding to a state takes no scratch: a tile's first piece does all of it. */
        bool is_whole = call.accumulates || work.piece.partial == PLAN_NO_PARTIAL;
        if (is_whole && work.piece.partial != work.tile.first_partial + work.tile.shared_pieces)
            return;
        walk_keys(is_whole ? key_range_meet(work.tile.keys, call.keys) : work.piece.keys);
        if (is_whole) {
            for_each_slice([&](const softmax_slice &slice, uint32_t row, uint32_t column) {
                write_slice(slice, row, column);
            });
            return;
        }
        write_partial();
        if (!call.members && arrives_last()) merge_partials();
    }

    /* A block starts with the item of its own number. One ticket is drawn after each item, so the
     * last of them leaves the counter at 0. */
    DEVICE_INLINE uint32_t next_item(const attention_call &call, uint32_t item_count)
    {
        if (item_count <= gridDim.x) return item_count;
        memory &shared = *shared_memory<memory>();
        block_barrier();
        if (threadIdx.x == 0)
            shared.next_item = gridDim.x + atomic_count(call.scratch.tickets, item_count - 1);
        block_barrier();
        return shared.next_item;
    }
};

template <typename Decode>
__global__ void __launch_bounds__(ATTENTION_THREADS, Decode::RESIDENT_BLOCKS)
    decode_kernel(const __grid_constant__ attention_call call)
{
    const attention_batch batch = *call.batch;
    uint32_t item_count = batch.work_count * call.blocks_per_work;
    for (uint32_t item = blockIdx.x; item < item_count;
         item = Decode::next_item(call, item_count)) {
        Decode piece(call, batch, item);
        wait_for_earlier_kernels();
        let_next_kernel_start();
        piece.run();
    }
    if (!item_count) wait_for_earlier_kernels();
}

template <sluice_dtype TYPE, page_packing PACKING, uint32_t HEAD = 64,
          uint32_t ROWS = DECODE_BLOCK_ROWS(HEAD, 1)>
bool launch_for_head(sluice_device *device, const attention_call &call, uint32_t block_count)
{
    if constexpr (HEAD < SLUICE_MAX_HEAD_SIZE)
        if (call.format.head_size > HEAD)
            return launch_for_head<TYPE, PACKING, 2 * HEAD>(device, call, block_count);
    uint32_t rows =
        call.members ? SHARED_BLOCK_ROWS(HEAD) : DECODE_BLOCK_ROWS(HEAD, call.group_size.value);
    if constexpr (ROWS < SHARED_BLOCK_ROWS(HEAD))
        if (rows > ROWS)
            return launch_for_head<TYPE, PACKING, HEAD, 2 * ROWS>(device, call, block_count);
    using kernel = decode<TYPE, PACKING, HEAD, ROWS>;
    return launch<decode_kernel<kernel>>(
        device, {block_count, ATTENTION_THREADS, sizeof(typename kernel::memory)}, call);
}

} // namespace

bool launch_decode(sluice_device *device, const attention_call *call, uint32_t block_count)
{
    if (call->has_fp8_pages)
        return launch_for_head<SLUICE_BF16, PACKING_FP8>(device, *call, block_count);
    return call->format.dtype == SLUICE_BF16
               ? launch_for_head<SLUICE_BF16, PACKING_16_BIT>(device, *call, block_count)
               : launch_for_head<SLUICE_FP16, PACKING_16_BIT>(device, *call, block_count);
}
