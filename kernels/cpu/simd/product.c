/* Rows of activations times packed weights. */
#include "kernels/cpu/simd/entries.h"
#include "kernels/cpu/simd/mxfp4_tile.h"

enum {
    /* How far a single pass over a panel prefetches: enough to cover the latency of memory. */
    STREAM_AHEAD_BLOCKS = 2,
    MXFP4_ROWS = 8 * MOST_TILE_ROWS, /* that share one unpacking of a panel */
};

void PER_BUILD(store_row)(struct operands rows, uint32_t row, const float *values)
{
    for (uint32_t i = 0; i < rows.depth_blocks * BLOCK_SIZE; i += LANES)
        operand_store(rows, SLUICE_BF16, row, i, floats_load(values + i));
}

void PER_BUILD(normalise)(float *normed, const float *values, uint32_t width, const float *gains,
                          float epsilon)
{
    floats squares = {0};
    uint32_t done = 0;
    for (; done + LANES <= width; done += LANES)
        squares = floats_fma(floats_load(values + done), floats_load(values + done), squares);
    float sum = floats_sum(squares);
    for (; done < width; done++)
        sum += values[done] * values[done];
    float factor = 1 / sqrtf(sum / (float)width + epsilon);
    for (uint32_t i = 0; i < width; i++)
        normed[i] = values[i] * factor * gains[i];
}

static floats join(struct gating gating, floats gate, floats up)
{
    if (gating.function == GATE_SILU) return gate * floats_sigmoid(gate) * up;
    if (gating.function == GATE_GELU_TANH) {
        const float twice_root_of_2_over_pi = 1.59576912f;
        floats inner = twice_root_of_2_over_pi * (gate + 0.044715f * gate * gate * gate);
        return gate * floats_sigmoid(inner) * up;
    }
    floats limit = floats_splat(gating.limit);
    gate = floats_select(gate > limit, limit, gate);
    up = floats_max(-limit, floats_select(up > limit, limit, up));
    return gate * floats_sigmoid(1.702f * gate) * (up + 1);
}

static void finish_row(const struct product *product, uint32_t panel, uint32_t row,
                       const float *sums)
{
    const float *biases = product->linear->biases + (size_t)panel * BLOCK_SIZE;
    if (product->kind == PRODUCT_GATE) {
        for (uint32_t i = 0, j = GATED_OUTPUTS; i < GATED_OUTPUTS; i += LANES, j += LANES) {
            floats gate = floats_load(sums + i) + floats_load(biases + i);
            floats up = floats_load(sums + j) + floats_load(biases + j);
            operand_store(product->gated, SLUICE_BF16, row, panel * GATED_OUTPUTS + i,
                          join(product->gating, gate, up));
        }
        return;
    }
    float *outputs = product->floats + row * product->stride + (size_t)panel * BLOCK_SIZE;
    for (uint32_t i = 0; i < BLOCK_SIZE; i += LANES) {
        floats value = floats_load(sums + i) + floats_load(biases + i);
        if (product->kind == PRODUCT_ADD) value += floats_load(outputs + i);
        if (product->softcap > 0) value = product->softcap * floats_tanh(value / product->softcap);
        floats_store(outputs + i, value);
    }
}

static void multiply_bf16(const struct product *product, uint32_t panel, uint32_t first_row,
                          uint32_t row_count)
{
    const struct linear *linear = product->linear;
    const struct strip *first = linear_strip(linear, panel, 0);
    uint32_t passes = DIVIDE_UP(row_count, TILE_ROWS);
    alignas(floats) float sums[TILE_ROWS][BLOCK_SIZE];
    struct tile tile = {
        .dtype = SLUICE_BF16,
        .depth_blocks = linear->depth_blocks,
        .blocks = {.first = first, .plane_strips = linear->plane_strips},
        .sums = sums[0],
        .stride = BLOCK_SIZE,
        .ahead = {.first = first + (passes == 1 ? STREAM_AHEAD_BLOCKS : linear->depth_blocks)},
        .passes = passes,
    };
    for (; tile.pass < passes; tile.pass++) {
        uint32_t row = first_row + tile.pass * TILE_ROWS;
        tile.operands = operand_at(product->rows, SLUICE_BF16, row, 0);
        tile.row_count = MIN(TILE_ROWS, first_row + row_count - row);
        tile_multiply(&tile);
        for (uint32_t i = 0; i < tile.row_count; i++)
            finish_row(product, panel, row + i, sums[i]);
    }
}

static void multiply_mxfp4(const struct product *product, uint32_t panel, uint32_t first_row,
                           uint32_t row_count)
{
    alignas(floats) float sums[MXFP4_ROWS * BLOCK_SIZE];
    for (uint32_t row = first_row; row < first_row + row_count; row += MXFP4_ROWS) {
        uint32_t count = MIN(MXFP4_ROWS, first_row + row_count - row);
        mxfp4_multiply(product->linear, panel, product->rows, row, count, sums);
        for (uint32_t i = 0; i < count; i++)
            finish_row(product, panel, row + i, sums + i * BLOCK_SIZE);
    }
}

void PER_BUILD(multiply_panel)(const struct product *product, uint32_t panel, uint32_t first_row,
                               uint32_t row_count)
{
    if (product->linear->is_mxfp4)
        multiply_mxfp4(product, panel, first_row, row_count);
    else
        multiply_bf16(product, panel, first_row, row_count);
}
