/* What becomes of a product's sums, whichever kernel computed them. It takes two neighbouring
 * outputs at a time: weights.h says why that is always enough. */
#pragma once

#include "kernels/cuda/attention.h"
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/product.h"

/* All that the epilogue reads, so that it can be fetched while the sums are being made. */
struct pair_target {
    void *address; /* NULL if the pair is not wanted */
    float2 biases;
    float2 operand; /* the old sums to add to, or the cosine and sine to turn by */
};

DEVICE_INLINE void find_qkv_target(const epilogue &to, size_t row, uint32_t output,
                                   pair_target &target)
{
    uint32_t head = output / to.head_size, dimension = output % to.head_size;
    bool is_value = head >= to.query_heads + to.kv_heads;
    const float *turn = to.turns + row * to.head_size + dimension;
    target.operand = is_value ? make_float2(1, 0) : *reinterpret_cast<const float2 *>(turn);
    if (head < to.query_heads) {
        target.address = to.activations + row * to.query_heads * to.head_size + output;
    } else if (uint32_t slot = to.cache_slots[row]; slot != PADDING_ROW) {
        uint32_t kv_head = head - to.query_heads - (is_value ? to.kv_heads : 0);
        page_half half = is_value ? PAGE_VALUES : PAGE_KEYS;
        target.address = page_row(to.pages, to.head_size, slot, kv_head, half) + dimension;
    }
}

/* For `output`, which is even, and the next. It and the row may be out of range. */
DEVICE_INLINE pair_target find_target(const product &job, size_t row, uint32_t output)
{
    const linear &linear = job.linear;
    const epilogue &to = job.epilogue;
    pair_target target = {};
    if (row >= job.rows || output >= linear.outputs) return target;
    if (linear.bias) target.biases = *reinterpret_cast<const float2 *>(linear.bias + output);
    if (to.kind == EPILOGUE_QKV) {
        find_qkv_target(to, row, output, target);
    } else if (to.kind == EPILOGUE_GATED) {
        target.address = to.activations + (row * linear.outputs + output) / 2;
    } else {
        target.address = to.sums + row * padded_outputs(linear.outputs) + output;
        if (to.kind == EPILOGUE_ADD) target.operand = *static_cast<float2 *>(target.address);
    }
    return target;
}

/* Each gate function is g * sigmoid(something) * u. The clamps let NaN through. */
DEVICE_INLINE uint16_t gated_activation(gating gating, float2 pair)
{
    constexpr float GELU_SLOPE = 1.5957691216f; /* 2 sqrt(2 / pi) */
    float gate = pair.x, up = pair.y, logit = gate;
    if (gating.function == GATE_GELU_TANH) {
        logit = GELU_SLOPE * gate * fmaf(0.044715f * gate, gate, 1);
    } else if (gating.function == GATE_CLAMPED_SWIGLU) {
        gate = gate > gating.limit ? gating.limit : gate;
        up = (fabsf(up) > gating.limit ? copysignf(gating.limit, up) : up) + 1;
        logit = 1.702f * gate;
    }
    /* The divisor is kept in fast_divide()'s range; there the quotient is as good as 0. */
    float divisor = 1 + fast_exp2(fminf(-logit, 80) * (float)M_LOG2E);
    return pack_pair<SLUICE_BF16>(fast_divide(gate, divisor) * up, 0);
}

DEVICE_INLINE float apply_softcap(float cap, float value)
{
    return cap > 0 ? cap * tanhf(fast_divide(value, cap)) : value;
}

DEVICE_INLINE void finish_pair(const epilogue &to, const pair_target &target, float2 sums)
{
    if (!target.address) return;
    const float2 operand = target.operand;
    float first = sums.x + target.biases.x, second = sums.y + target.biases.y;
    if (to.kind == EPILOGUE_QKV) {
        *static_cast<uint32_t *>(target.address) = pack_pair<SLUICE_BF16>(
            first * operand.x - second * operand.y, second * operand.x + first * operand.y);
    } else if (to.kind == EPILOGUE_GATED) {
        *static_cast<uint16_t *>(target.address) =
            gated_activation(to.gating, make_float2(first, second));
    } else {
        *static_cast<float2 *>(target.address) =
            make_float2(operand.x + apply_softcap(to.softcap, first),
                        operand.y + apply_softcap(to.softcap, second));
    }
}
