/* Resets and finishes the state of chained calls, and merges finished outputs. */
#include "kernels/cuda/attention.h"

#include "kernels/cuda/attention_softmax.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/rows.cuh"

namespace
{

constexpr uint32_t WARPS = 4;

/* A warp takes one head of one row. */
struct head_place {
    size_t index; /* in a [row, head] array */
    uint32_t row, head;
    uint32_t lane;
};

launch_shape warp_for_each_head(const sluice_extent &extent)
{
    return {(uint32_t)DIVIDE_UP((size_t)extent.rows * extent.heads, WARPS), WARPS * WARP_LANES};
}

DEVICE_INLINE head_place own_head(const sluice_extent &extent)
{
    size_t index = (size_t)blockIdx.x * WARPS + threadIdx.x / WARP_LANES;
    return {index, (uint32_t)(index / extent.heads), (uint32_t)(index % extent.heads),
            threadIdx.x % WARP_LANES};
}

__global__ void reset_kernel(const sluice_state state)
{
    wait_for_earlier_kernels();
    head_place place = own_head(state.extent);
    if (place.row >= state.extent.rows) return;
    for (uint32_t i = place.lane; i < state.extent.head_size; i += WARP_LANES)
        state.accumulator[place.index * state.extent.head_size + i] = 0;
    if (place.lane) return;
    state.maximum[place.index] = -INFINITY;
    state.sum[place.index] = 0;
}

struct finish_call {
    sluice_state state;
    sluice_output output;
};

__global__ void finish_kernel(const finish_call call)
{
    wait_for_earlier_kernels();
    const auto &[state, output] = call;
    head_place place = own_head(state.extent);
    if (place.row >= state.extent.rows) return;
    softmax_end end = finish_softmax({state.maximum[place.index], state.sum[place.index]},
                                     sink_of(output, place.head));
    const float *accumulator = state.accumulator + place.index * state.extent.head_size;
    size_t first = rows_index(&output.rows, place.row, place.head);
    for (uint32_t i = place.lane; i < state.extent.head_size; i += WARP_LANES)
        rows_store(output.rows, first + i, accumulator[i] * end.factor);
    warp_barrier(); /* the LSE may take the place of the maximum */
    if (output.lse && !place.lane) output.lse[place.index] = end.lse;
}

struct merge_call {
    sluice_extent extent;
    sluice_part parts[SLUICE_MAX_MERGE_PARTS];
    uint32_t part_count;
    sluice_output output;
};

/* A finished part is a state with its LSE as the maximum, and a sum of 1. */
DEVICE_INLINE softmax_total total_of_parts(const merge_call &call, const head_place &place)
{
    softmax_total total = {-INFINITY, 0};
    for (uint32_t i = 0; i < call.part_count; i++)
        total.maximum = fmaxf(total.maximum, call.parts[i].lse[place.index]);
    for (uint32_t i = 0; i < call.part_count; i++)
        total.sum += softmax_weight(call.parts[i].lse[place.index], total.maximum);
    return total;
}

__global__ void merge_kernel(const __grid_constant__ merge_call call)
{
    wait_for_earlier_kernels();
    head_place place = own_head(call.extent);
    if (place.row >= call.extent.rows) return;
    const sluice_output &output = call.output;
    softmax_total total = total_of_parts(call, place);
    softmax_end end = finish_softmax(total, sink_of(output, place.head));
    for (uint32_t column = place.lane; column < call.extent.head_size; column += WARP_LANES) {
        float sum = 0;
        for (uint32_t i = 0; i < call.part_count; i++) {
            const sluice_part &part = call.parts[i];
            float lse = part.lse[place.index];
            if (lse == -INFINITY) continue;
            size_t index = rows_index(&part.rows, place.row, place.head) + column;
            sum = fmaf(rows_load(part.rows, index), softmax_weight(lse, total.maximum), sum);
        }
        rows_store(output.rows, rows_index(&output.rows, place.row, place.head) + column,
                   sum * end.factor);
    }
    warp_barrier(); /* the output may be one of the parts */
    if (output.lse && !place.lane) output.lse[place.index] = end.lse;
}

} // namespace

bool cuda_state_reset(sluice_device *device, const sluice_state *state)
{
    return launch<reset_kernel>(device, warp_for_each_head(state->extent), *state);
}

bool cuda_finish(sluice_device *device, const sluice_state *state, const sluice_output *output)
{
    return launch<finish_kernel>(device, warp_for_each_head(state->extent),
                                 finish_call{*state, *output});
}

bool cuda_merge(sluice_device *device, const sluice_extent *extent, const sluice_part *parts,
                uint32_t part_count, const sluice_output *output)
{
    merge_call call = {*extent, {}, part_count, *output};
    for (uint32_t i = 0; i < part_count; i++)
        call.parts[i] = parts[i];
    return launch<merge_kernel>(device, warp_for_each_head(*extent), call);
}
