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

static float *outputs_of(const struct product *product, size_t panel, size_t row)
{
    size_t width = product->kind == PRODUCT_GATE ? GATED_OUTPUTS : BLOCK_SIZE;
    return product->floats + row * product->stride + panel * width;
}

/* They lie far apart, and would each miss the cache once the tile is done. */
static void prefetch_outputs(const struct product *product, uint32_t panel, uint32_t first_row,
                             uint32_t row_count)
{
    for (uint32_t row = first_row; row < first_row + row_count; row++)
        prefetch_lines(outputs_of(product, panel, row), 0,
                       BLOCK_SIZE * sizeof(float) / CACHE_LINE_BYTES);
}

static void finish_row(const struct product *product, uint32_t panel, uint32_t row,
                       const float *sums)
{
    const float *biases = product->linear->biases + (size_t)panel * BLOCK_SIZE;
    float *outputs = outputs_of(product, panel, row);
    if (product->kind == PRODUCT_GATE) {
        for (uint32_t i = 0, j = GATED_OUTPUTS; i < GATED_OUTPUTS; i += LANES, j += LANES) {
            floats gate = floats_load(sums + i) + floats_load(biases + i);
            floats up = floats_load(sums + j) + floats_load(biases + j);
            floats_store(outputs + i, join(product->gating, gate, up));
        }
        return;
    }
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
    bool is_one_walk =
        row_count <= TILE_ROWS && tile_vectors(row_count, TILE_SUMS) == BLOCK_VECTORS;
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
        .pass.all_rows = row_count,
    };
    for (; tile.pass.rows_before < row_count; tile.pass.rows_before += TILE_ROWS) {
        uint32_t row = first_row + tile.pass.rows_before;
        tile.operands = operand_at(product->rows, SLUICE_BF16, row, 0);
        tile.row_count = MIN(TILE_ROWS, first_row + row_count - row);
        prefetch_outputs(product, panel, row, tile.row_count);
        tile_multiply(&tile);
        for (uint32_t i = 0; i < tile.row_count; i++)
            finish_row(product, panel, row + i, sums[i]);
    }
}

static void multiply_integers(const struct product *product, uint32_t panel, uint32_t first_row,
                              uint32_t row_count)
{
    uint32_t tile_rows = integer_tile_rows(product->linear->format);
    alignas(floats) float sums[TILE_ROWS][BLOCK_SIZE];
    struct integer_tile tile = {
        .linear = product->linear,
        .panel = panel,
        .rows = product->rows,
        .sums = sums[0],
        .pass.all_rows = row_count,
    };
    for (; tile.pass.rows_before < row_count; tile.pass.rows_before += tile_rows) {
        tile.first_row = first_row + tile.pass.rows_before;
        tile.row_count = MIN(tile_rows, first_row + row_count - tile.first_row);
        prefetch_outputs(product, panel, tile.first_row, tile.row_count);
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
