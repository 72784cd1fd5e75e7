/* Rows of activations times packed weights. */
#include "kernels/cpu/simd/entries.h"
#include "kernels/cpu/simd/integer_tile.h"

void PER_BUILD(store_row)(struct operands rows, uint32_t row, const float *values)
{
    if (rows.format != WEIGHTS_BF16) {
        integer_store_row(rows, row, values);
        return;
    }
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
    float *outputs = product->floats + row * product->stride;
    if (product->kind == PRODUCT_GATE) {
        outputs += (size_t)panel * GATED_OUTPUTS;
        for (uint32_t i = 0, j = GATED_OUTPUTS; i < GATED_OUTPUTS; i += LANES, j += LANES) {
            floats gate = floats_load(sums + i) + floats_load(biases + i);
            floats up = floats_load(sums + j) + floats_load(biases + j);
            floats_store(outputs + i, join(product->gating, gate, up));
        }
        return;
    }
    outputs += (size_t)panel * BLOCK_SIZE;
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
    bool is_one_walk = passes == 1 && tile_vectors(row_count, TILE_SUMS) == BLOCK_VECTORS;
    alignas(floats) float sums[TILE_ROWS][BLOCK_SIZE];
    struct tile tile = {
        .dtype = SLUICE_BF16,
        .depth_blocks = linear->depth_blocks,
        .blocks = {.first = first, .plane_strips = linear->plane_strips},
        .sums = sums[0],
        .stride = BLOCK_SIZE,
        .ahead = {.first = first + (is_one_walk ? STREAM_AHEAD_BYTES / sizeof *first
                                                : linear->depth_blocks),
                  .plane_strips = linear->plane_strips},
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

static void multiply_integers(const struct product *product, uint32_t panel, uint32_t first_row,
                              uint32_t row_count)
{
    alignas(floats) float sums[INTEGER_TILE_ROWS][BLOCK_SIZE];
    struct integer_tile tile = {
        .linear = product->linear,
        .panel = panel,
        .rows = product->rows,
        .sums = sums[0],
        .passes = DIVIDE_UP(row_count, INTEGER_TILE_ROWS),
    };
    for (; tile.pass < tile.passes; tile.pass++) {
        tile.first_row = first_row + tile.pass * INTEGER_TILE_ROWS;
        tile.row_count = MIN(INTEGER_TILE_ROWS, first_row + row_count - tile.first_row);
        integer_tile_multiply(&tile);
        for (uint32_t i = 0; i < tile.row_count; i++)
            finish_row(product, panel, tile.first_row + i, sums[i]);
    }
}

void PER_BUILD(multiply_panel)(const struct product *product, uint32_t panel, uint32_t first_row,
                               uint32_t row_count)
{
    if (product->linear->format == WEIGHTS_BF16)
        multiply_bf16(product, panel, first_row, row_count);
    else
        multiply_integers(product, panel, first_row, row_count);
}
