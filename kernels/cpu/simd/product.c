/* Rows of activations times packed weights. */
#include "kernels/cpu/simd/entries.h"
#include "kernels/cpu/simd/tile.h"

/* How far a single pass over a panel prefetches: enough to cover the latency of memory. */
enum { STREAM_AHEAD_BLOCKS = 4 };

void PER_BUILD(store_row)(struct operands rows, uint32_t row, const float *values)
{
    for (uint32_t i = 0; i < rows.depth_blocks * BLOCK_SIZE; i += LANES)
        operand_store(rows, SLUICE_BF16, row, i, floats_load(values + i));
}

void PER_BUILD(store_normalised_row)(struct operands rows, uint32_t row, const float *values,
                                     uint32_t width, const float *gains, float epsilon)
{
    uint32_t padded_width = rows.depth_blocks * BLOCK_SIZE;
    floats squares = {0};
    for (uint32_t i = 0; i < padded_width; i += LANES)
        squares = floats_fma(floats_load(values + i), floats_load(values + i), squares);
    float factor = 1 / sqrtf(floats_sum(squares) / (float)width + epsilon);
    for (uint32_t i = 0; i < padded_width; i += LANES)
        operand_store(rows, SLUICE_BF16, row, i,
                      floats_load(values + i) * factor * floats_load(gains + i));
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
                          gate * floats_sigmoid(gate) * up);
        }
        return;
    }
    float *outputs = product->floats + row * product->stride + (size_t)panel * BLOCK_SIZE;
    for (uint32_t i = 0; i < BLOCK_SIZE; i += LANES) {
        floats value = floats_load(sums + i) + floats_load(biases + i);
        if (product->kind == PRODUCT_ADD) value += floats_load(outputs + i);
        floats_store(outputs + i, value);
    }
}

void PER_BUILD(multiply_panel)(const struct product *product, uint32_t panel, uint32_t first_row,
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
