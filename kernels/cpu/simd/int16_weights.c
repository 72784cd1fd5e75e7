/* From bf16 weights to WEIGHTS_INT16, in place. A span's scale is a power of two, so every weight
 * above a tenth or so of the span's root mean square keeps its exact value. */
#include "kernels/cpu/quantize.h"
#include "kernels/cpu/simd/entries.h"
#include "kernels/cpu/simd/tile.h"

enum { STRIP_VECTORS = sizeof(struct strip) / sizeof(words) };

/* The least power of two that divides the root of `squares` down to INT16_WEIGHT_NORM, as a float's
 * exponent. It is that of infinity where `squares` is not finite. */
static words exponents_for(floats squares)
{
    words bits = (words)(squares * (1.0f / INT16_WEIGHT_NORM / INT16_WEIGHT_NORM));
    words exponents = bits >> 23 & 0xff;
    return ((exponents + 129) / 2 | (words)(exponents == 0xff)) & 0xff;
}

static words round_pairs(words pairs, floats reciprocals)
{
    floats even = floats_fma((floats)(pairs << 16), reciprocals, floats_splat(ROUNDER));
    floats odd = floats_fma((floats)(pairs & 0xffff0000), reciprocals, floats_splat(ROUNDER));
    return ((words)even & 0xffff) | (words)odd << 16;
}

static void round_span(words *const *strips, size_t strip_count, uint8_t *scales)
{
    floats squares[BLOCK_VECTORS] = {0}, reciprocals[BLOCK_VECTORS];
    for (size_t strip = 0; strip < strip_count; strip++) {
        UNROLL_STRIP
        for (size_t i = 0; i < STRIP_VECTORS; i++) {
            words pairs = words_load(strips[strip] + i);
            floats even = (floats)(pairs << 16), odd = (floats)(pairs & 0xffff0000);
            squares[i % BLOCK_VECTORS] += floats_fma(even, even, odd * odd);
        }
    }
    for (size_t vector = 0; vector < BLOCK_VECTORS; vector++) {
        words exponents = exponents_for(squares[vector]);
        reciprocals[vector] = 1 / (floats)(exponents << 23);
        for (size_t lane = 0; lane < LANES; lane++)
            scales[vector * LANES + lane] = (uint8_t)exponents[lane];
    }
    for (size_t strip = 0; strip < strip_count; strip++) {
        UNROLL_STRIP
        for (size_t i = 0; i < STRIP_VECTORS; i++) {
            words levels =
                round_pairs(words_load(strips[strip] + i), reciprocals[i % BLOCK_VECTORS]);
            memcpy(strips[strip] + i, &levels, sizeof levels);
        }
    }
}

void PER_BUILD(round_to_int16)(const struct linear *linear, uint32_t panel)
{
    size_t depth = (size_t)linear->depth_blocks * BLOCK_SIZE;
    uint8_t *scales = panel_scales(linear, panel);
    for (size_t first = 0; first < depth; first += SPAN_DEPTH, scales += BLOCK_SIZE) {
        words *strips[SPAN_DEPTH / STRIP_DEPTH];
        size_t count = MIN(SPAN_DEPTH, depth - first) / STRIP_DEPTH;
        for (size_t i = 0; i < count; i++)
            strips[i] = linear_strip(linear, panel, first + i * STRIP_DEPTH);
        round_span(strips, count, scales);
    }
}
