/* Prefill attention. A block has one tile of packed rows, which its warps divide, and walks all its
 * keys. Values arrive while scores are computed, and the next keys while values are added. */
#include "kernels/cuda/attention_warp.cuh"
#include "kernels/cuda/launch.cuh"

namespace
{

template <sluice_dtype TYPE, page_packing PACKING, uint32_t HEAD>
struct prefill {
    static constexpr uint32_t ROWS = PREFILL_BLOCK_ROWS(HEAD), WARP_ROWS = ROWS / ATTENTION_WARPS;
    static constexpr uint32_t KEYS = HEAD == 64 ? 128 : 64;
    static constexpr uint32_t RESIDENT_BLOCKS = 2;

    using softmax = warp_softmax<TYPE, HEAD, WARP_ROWS, KEYS, HEAD>;

    struct memory {
        head_tile<ROWS, HEAD> queries;
        union {
            struct {
                head_tile<KEYS, HEAD> keys, values;
            } step;
            float_tile<ATTENTION_WARPS * MMA_ROWS, HEAD> results;
        };
        packed_row rows[ROWS];
        /* Registers are short, so what seldom matters stays here. */
        const uint16_t *own_chunks[ATTENTION_THREADS];
        const uint32_t *table;
        key_range keys, plain_keys;
        uint32_t row_count;
    };

    DEVICE_INLINE uint32_t warp()
    {
        return threadIdx.x / WARP_LANES;
    }

    DEVICE_INLINE void walk_keys(softmax &state, memory &shared, const attention_call &call)
    {
        const uint16_t *const &own_chunk = shared.own_chunks[threadIdx.x];
        /* After a shuffle the compiler knows that the lanes agree, and spares their registers. */
        uint32_t first_row = shuffle(warp(), 0) * WARP_ROWS;
        key_walk<KEYS> walk(call.batch->grid, shared.keys);
        page_window<KEYS, PACKING> pages;
        pages.open(shared.table, walk.step, shared.keys.end);
        pages.template load<HEAD>(shared.step.keys, call, walk.step, own_chunk, PAGE_KEYS);
        copy_commit();
        while (!walk.is_over()) {
            copy_wait<0>();
            pages.template widen<HEAD>(shared.step.keys);
            block_barrier();
            pages.template load<HEAD>(shared.step.values, call, walk.step, own_chunk, PAGE_VALUES);
            copy_commit();
            state.score(shared.queries, first_row, shared.step.keys, 0);
            float scale = state.template adjust<KEYS>(call.input, shared.rows + first_row,
                                                      shared.plain_keys, walk.step, 0);
            walk.advance(call.batch->grid, shared.keys.end);
            pages.follow(shared.table, walk.step, shared.keys.end);

            copy_wait<0>();
            pages.template widen<HEAD>(shared.step.values);
            block_barrier();
            pages.template load<HEAD>(shared.step.keys, call, walk.step, own_chunk, PAGE_KEYS);
            copy_commit();
            state.weigh(scale);
            state.add_values(shared.step.values, 0, 0);
        }
        copy_wait<0>();
    }

    /* Through shared memory, so that the four lanes of a row write whole sectors. */
    DEVICE_INLINE void write_rows(const softmax &state, memory &shared, const attention_call &call)
    {
        softmax::for_each_row([&](uint32_t tile, uint32_t half) {
            uint32_t index = warp() * WARP_ROWS + softmax::own_row(tile, half);
            uint32_t staged = warp() * MMA_ROWS + softmax::own_row(0, half);
            warp_barrier();
            state.store_row(tile, half, shared.results, staged, 0);
            warp_barrier();
            if (index >= shared.row_count) return;
            uint32_t quarter = threadIdx.x % 4;
            row_writer writer(call, shared.rows[index], state.totals[tile][half], quarter == 0);
#pragma unroll 1
            for (uint32_t chunk = quarter; chunk < HEAD / 4; chunk += 4)
                writer.write<TYPE>(4 * chunk, *shared.results.at(staged, chunk));
        });
    }

    DEVICE_INLINE void run(const attention_call &call)
    {
        memory &shared = *shared_memory<memory>();
        const attention_batch batch = *call.batch;
        const plan_tile tile = call.work[blockIdx.x / call.blocks_per_work].tile;
        const query_block<ROWS> block(call, tile, blockIdx.x % call.blocks_per_work);
        wait_for_earlier_kernels();
        let_next_kernel_start();
        if (!block.count) return;

        block.template load<TYPE, HEAD>(shared.queries, call, tile);
        block.describe(shared.rows, call, batch, tile);
        shared.own_chunks[threadIdx.x] = own_key_chunk<HEAD, PACKING>(call, block.kv_head);
        if (threadIdx.x == 0) {
            shared.table = call.input.tables + tile.table_offset;
            shared.keys =
                key_range_meet(block.keys(call, batch, tile, 0, block.count - 1), call.keys);
            shared.plain_keys = block.plain_keys(call, batch, tile);
            shared.row_count = block.count;
        }
        block_barrier();

        softmax state;
        state.reset();
        uint32_t first = warp() * WARP_ROWS;
        if (call.accumulates)
            state.resume(call, shared.rows + first, block.count - min(first, block.count));
        walk_keys(state, shared, call);
        block_barrier();
        write_rows(state, shared, call);
    }
};

template <typename Prefill>
__global__ void __launch_bounds__(ATTENTION_THREADS, Prefill::RESIDENT_BLOCKS)
    prefill_kernel(const __grid_constant__ attention_call call)
{
    Prefill::run(call);
}

template <sluice_dtype TYPE, page_packing PACKING, uint32_t HEAD = 64>
bool launch_for_head(sluice_device *device, const attention_call &call, uint32_t block_count)
{
    if constexpr (HEAD < PREFILL_MOST_HEAD_SIZE)
        if (call.format.head_size > HEAD)
            return launch_for_head<TYPE, PACKING, 2 * HEAD>(device, call, block_count);
    using kernel = prefill<TYPE, PACKING, HEAD>;
    return launch<prefill_kernel<kernel>>(
        device, {block_count, ATTENTION_THREADS, sizeof(typename kernel::memory)}, call);
}

} // namespace

bool launch_prefill(sluice_device *device, const attention_call *call, uint32_t block_count)
{
    if (call->has_fp8_pages)
        return launch_for_head<SLUICE_BF16, PACKING_FP8>(device, *call, block_count);
    return call->format.dtype == SLUICE_BF16
               ? launch_for_head<SLUICE_BF16, PACKING_16_BIT>(device, *call, block_count)
               : launch_for_head<SLUICE_FP16, PACKING_16_BIT>(device, *call, block_count);
}
