/* What becomes of a product's sums, whichever kernel computed them. weights.h says why two
 * neighbouring outputs are always enough. */
#pragma once

#include "kernels/cuda/attention.h"
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/product.h"

DEVICE_INLINE void store_bf16_pair(uint16_t *to, float2 pair)
{
    *reinterpret_cast<uint32_t *>(to) = pack_pair<SLUICE_BF16>(pair.x, pair.y);
}

DEVICE_INLINE void finish_qkv(const epilogue &to, size_t row, uint32_t output, float2 pair)
{
    uint32_t head = output / to.head_size, dimension = output % to.head_size;
    uint32_t cache_slot = to.rows[row].cache_slot;
    float2 turn = *reinterpret_cast<const float2 *>(to.turns + row * to.head_size + dimension);
    bool is_value = head >= to.query_heads + to.kv_heads;
    if (!is_value)
        pair = make_float2(pair.x * turn.x - pair.y * turn.y, pair.y * turn.x + pair.x * turn.y);

    if (head < to.query_heads) {
        store_bf16_pair(to.activations + row * to.query_heads * to.head_size + output, pair);
    } else if (cache_slot != PADDING_ROW) {
        uint32_t kv_head = head - to.query_heads - (is_value ? to.kv_heads : 0);
        page_half half = is_value ? PAGE_VALUES : PAGE_KEYS;
        store_bf16_pair(page_row(to.pages, to.head_size, cache_slot, kv_head, half) + dimension,
                        pair);
    }
}

DEVICE_INLINE uint16_t gated_activation(float gate, float up)
{
    return (uint16_t)pack_pair<SLUICE_BF16>(gate / (1 + expf(-gate)) * up, 0);
}

/* Takes the sums of `output`, which is even, and of the next. */
DEVICE_INLINE void finish_pair(const product &job, size_t row, uint32_t output, float2 pair)
{
    const linear &linear = job.linear;
    const epilogue &to = job.epilogue;
    if (linear.bias) {
        const auto *biases = reinterpret_cast<const uint32_t *>(linear.bias);
        float2 bias = unpack_pair<SLUICE_BF16>(biases[output / 2]);
        pair = make_float2(pair.x + bias.x, pair.y + bias.y);
    }
    if (to.kind == EPILOGUE_QKV) {
        finish_qkv(to, row, output, pair);
    } else if (to.kind == EPILOGUE_GATED) {
        to.activations[(row * linear.outputs + output) / 2] = gated_activation(pair.x, pair.y);
    } else {
        auto *sums =
            reinterpret_cast<float2 *>(to.sums + row * padded_outputs(linear.outputs) + output);
        *sums = to.kind == EPILOGUE_ADD ? make_float2(sums->x + pair.x, sums->y + pair.y) : pair;
    }
}
