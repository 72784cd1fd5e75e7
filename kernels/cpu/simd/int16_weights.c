/* From bf16 weights to WEIGHTS_INT16, in place. Gains and scales are powers of two, so all but the
 * smallest weights keep their exact value. */
#include "kernels/cpu/quantize.h"
#include "kernels/cpu/simd/entries.h"
#include "kernels/cpu/simd/tile.h"

enum {
    STRIP_PAIRS = STRIP_DEPTH / 2,
    SPAN_STRIPS = SPAN_DEPTH / STRIP_DEPTH,
    AHEAD_PANELS = 2, /* a span's pieces lie too far apart for the hardware to follow */
};

/* A span of depths, in one panel. */
struct span {
    char *strips[SPAN_STRIPS];
    size_t strip_count, panel_bytes;
};

static struct span span_in_first_panel(const struct linear *linear, size_t first_depth)
{
    size_t depths = MIN(SPAN_DEPTH, (size_t)linear->depth_blocks * BLOCK_SIZE - first_depth);
    struct span span = {.strip_count = depths / STRIP_DEPTH,
                        .panel_bytes = linear->depth_blocks * sizeof(struct strip)};
    for (size_t i = 0; i < span.strip_count; i++)
        span.strips[i] = linear_strip(linear, 0, first_depth + i * STRIP_DEPTH);
    return span;
}

static void go_to_next_panel(struct span *span)
{
    for (size_t i = 0; i < span->strip_count; i++)
        span->strips[i] += span->panel_bytes;
}

ALWAYS_INLINE char *pairs_at(const struct span *span, size_t pair, size_t vector)
{
    return span->strips[pair / STRIP_PAIRS] +
           (pair % STRIP_PAIRS * BLOCK_VECTORS + vector) * sizeof(words);
}

ALWAYS_INLINE floats load_bf16(const struct span *span, size_t pair, size_t odd, size_t vector)
{
    return floats_of_pairs(words_load(pairs_at(span, pair, vector)), odd);
}

ALWAYS_INLINE void prefetch_pair(const struct span *span, size_t pair)
{
    prefetch_lines(pairs_at(span, pair, 0) + AHEAD_PANELS * span->panel_bytes, 0,
                   BLOCK_VECTORS * sizeof(words) / CACHE_LINE_BYTES);
}

/* The least power of two that divides the root of `squares` down to INT16_WEIGHT_NORM, as a float's
 * exponent. It is that of infinity where `squares` is not finite. */
static words exponents_for(floats squares)
{
    words bits = (words)(squares * (1.0f / INT16_WEIGHT_NORM / INT16_WEIGHT_NORM));
    words exponents = bits >> 23 & 0xff;
    return ((exponents + 129) / 2 | (words)(exponents == 0xff)) & 0xff;
}

/* One task sums a depth's squares over all the panels, so the thread count changes nothing. */
static void choose_gains(struct span span, uint32_t panel_count, float *gains)
{
    floats squares[SPAN_DEPTH] = {0};
    for (uint32_t panel = 0; panel < panel_count; panel++, go_to_next_panel(&span)) {
        for (size_t pair = 0; pair < span.strip_count * STRIP_PAIRS; pair++) {
            prefetch_pair(&span, pair);
            floats sums[2] = {squares[2 * pair], squares[2 * pair + 1]};
            UNROLL_STRIP
            for (size_t i = 0; i < 2 * BLOCK_VECTORS; i++) {
                floats weights = load_bf16(&span, pair, i % 2, i / 2);
                sums[i % 2] = floats_fma(weights, weights, sums[i % 2]);
            }
            memcpy(squares + 2 * pair, sums, sizeof sums);
        }
    }
    for (size_t depth = 0; depth < span.strip_count * STRIP_DEPTH; depth++) {
        float gain = ((floats)(exponents_for(floats_splat(floats_sum(squares[depth]))) << 23))[0];
        gains[depth] = isfinite(gain) ? gain : 1; /* a bad weight then spoils its output alone */
    }
}

static void choose_scales(const struct span *span, const float *inverse_gains, uint8_t *exponents,
                          floats *inverse_scales)
{
    floats squares[BLOCK_VECTORS] = {0};
    for (size_t pair = 0; pair < span->strip_count * STRIP_PAIRS; pair++) {
        prefetch_pair(span, pair);
        UNROLL_STRIP
        for (size_t vector = 0; vector < BLOCK_VECTORS; vector++) {
            floats even = load_bf16(span, pair, 0, vector) * inverse_gains[2 * pair];
            floats odd = load_bf16(span, pair, 1, vector) * inverse_gains[2 * pair + 1];
            squares[vector] += floats_fma(even, even, odd * odd);
        }
    }
    for (size_t vector = 0; vector < BLOCK_VECTORS; vector++) {
        words chosen = exponents_for(squares[vector]);
        inverse_scales[vector] = 1 / (floats)(chosen << 23);
        for (size_t lane = 0; lane < LANES; lane++)
            exponents[vector * LANES + lane] = (uint8_t)chosen[lane];
    }
}

static void round_weights(struct span span, const float *inverse_gains,
                          const floats *inverse_scales)
{
    for (size_t pair = 0; pair < span.strip_count * STRIP_PAIRS; pair++) {
        float even_factor = inverse_gains[2 * pair], odd_factor = inverse_gains[2 * pair + 1];
        UNROLL_STRIP
        for (size_t vector = 0; vector < BLOCK_VECTORS; vector++) {
            floats even = floats_fma(load_bf16(&span, pair, 0, vector) * even_factor,
                                     inverse_scales[vector], floats_splat(ROUNDER));
            floats odd = floats_fma(load_bf16(&span, pair, 1, vector) * odd_factor,
                                    inverse_scales[vector], floats_splat(ROUNDER));
            words levels = ((words)even & 0xffff) | (words)odd << 16;
            memcpy(pairs_at(&span, pair, vector), &levels, sizeof levels);
        }
    }
}

void PER_BUILD(round_to_int16)(const struct linear *linear, uint32_t span)
{
    size_t first_depth = (size_t)span * SPAN_DEPTH;
    struct span weights = span_in_first_panel(linear, first_depth);
    float *gains = linear->gains + first_depth, inverse_gains[SPAN_DEPTH] = {0};
    choose_gains(weights, linear->panel_count, gains);
    for (size_t depth = 0; depth < weights.strip_count * STRIP_DEPTH; depth++)
        inverse_gains[depth] = 1 / gains[depth];
    for (uint32_t panel = 0; panel < linear->panel_count; panel++, go_to_next_panel(&weights)) {
        floats inverse_scales[BLOCK_VECTORS];
        uint8_t *exponents = (uint8_t *)panel_scales(linear, panel) + (size_t)span * BLOCK_SIZE;
        choose_scales(&weights, inverse_gains, exponents, inverse_scales);
        round_weights(weights, inverse_gains, inverse_scales);
    }
}
