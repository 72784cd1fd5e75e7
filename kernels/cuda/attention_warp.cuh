/* One warp's online softmax on the tensor cores, for decode and prefill alike. */
#pragma once

#include "kernels/cuda/attention_queries.cuh"

constexpr uint32_t MMA_ROWS = 16;

/* Rows of HEAD floats. */
template <uint32_t ROWS, uint32_t HEAD>
using float_tile = shared_tile<float4, ROWS, HEAD / 4>;

/* Within about 1e-6 of its own size, which a large softcap needs. The instruction gives 5e-4. */
DEVICE_INLINE float fast_tanh(float x)
{
    float square = x * x, series = x * fmaf(square, fmaf(square, 2.0f / 15, -1.0f / 3), 1);
    float quotient = fast_divide(2, fast_exp2(fminf(x * (2 * LOG2_E), 64)) + 1);
    return square < 1.0f / 64 ? series : 1 - quotient;
}

/* The warp has ROWS packed rows, in whole tiles or half a tile, takes KEYS keys in a step, and
 * accumulates COLUMNS columns of the values. A step is score(), adjust(), weigh() and add_values().
 *
 * The arrays are mma_16x8x16() fragments: a lane has two rows of each tile, own_row(), and of each
 * 8 columns the two at own_column(). The four lanes of a row all have its total. */
template <sluice_dtype TYPE, uint32_t HEAD, uint32_t ROWS, uint32_t KEYS, uint32_t COLUMNS>
struct warp_softmax {
    static constexpr uint32_t TILES = DIVIDE_UP(ROWS, MMA_ROWS);

    float accumulator[TILES][COLUMNS / 8][4];
    softmax_total totals[TILES][2];
    float scores[TILES][KEYS / 8][4];

    DEVICE_INLINE uint32_t lane()
    {
        return threadIdx.x % WARP_LANES;
    }

    DEVICE_INLINE uint32_t own_row(uint32_t tile, uint32_t half)
    {
        return tile * MMA_ROWS + half * 8 + lane() / 4;
    }

    DEVICE_INLINE uint32_t own_column()
    {
        return lane() % 4 * 2;
    }

    /* Calls visit(tile, half) for each of the lane's rows. */
    template <typename Visit>
    DEVICE_INLINE void for_each_row(Visit visit)
    {
#pragma unroll
        for (uint32_t i = 0; i < ROWS / 8; i++)
            visit(i / 2, i % 2);
    }

    /* Calls visit(element, column - own_column()) for the lane's elements in one row. */
    template <uint32_t COUNT, typename Visit>
    DEVICE_INLINE void for_each_element(float (&fragments)[COUNT][4], uint32_t half, Visit visit)
    {
#pragma unroll
        for (uint32_t i = 0; i < 2 * COUNT; i++)
            visit(fragments[i / 2][2 * half + i % 2], i / 2 * 8 + i % 2);
    }

    DEVICE_METHOD void reset()
    {
        for_each_row(
            [&](uint32_t tile, uint32_t half) { totals[tile][half] = empty_slice().total; });
        clear(accumulator);
    }

    /* Goes on from the call's state. `rows` are the warp's own, of which `count` are real. */
    DEVICE_METHOD void resume(const attention_call &call, const packed_row *rows, uint32_t count)
    {
        for_each_row([&](uint32_t tile, uint32_t half) {
            if (own_row(tile, half) >= count) return;
            const packed_row &row = rows[own_row(tile, half)];
            totals[tile][half] = state_total(call, row);
            const float *own = state_accumulator(call, row) + own_column();
            int columns_left = (int)(call.format.head_size - own_column());
            for_each_element(accumulator[tile], half, [&](float &sum, uint32_t column) {
                sum = (int)column < columns_left ? own[column] : 0;
            });
        });
    }

    /* scores = queries from `first_row` on, times keys from `first_key` on */
    template <typename Queries, typename Keys>
    DEVICE_METHOD void score(Queries &queries, uint32_t first_row, Keys &keys, uint32_t first_key)
    {
        clear(scores);
#pragma unroll
        for (uint32_t chunk = 0; chunk < HEAD / CHUNK_ELEMENTS; chunk += 2) {
            uint32_t query[TILES][4];
#pragma unroll
            for (uint32_t tile = 0; tile < TILES; tile++)
                load_matrices(query[tile], queries.at(lane() % MIN(ROWS, MMA_ROWS), lane() / 16,
                                                      first_row + tile * MMA_ROWS, chunk));
#pragma unroll
            for (uint32_t key = 0; key < KEYS; key += 16) {
                uint32_t pairs[4];
                load_matrices(pairs, keys.at(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2,
                                             first_key + key, chunk));
                multiply(scores, key / 8, query, pairs);
            }
        }
    }

    /* Applies masks and biases, and returns the positive scale that the scores still need. The
     * block's `step` is in a tile of STEP_KEYS, of which the warp's keys start at `first_key`. */
    template <uint32_t STEP_KEYS>
    DEVICE_METHOD float adjust(const sluice_input &input, const packed_row *rows,
                               const key_range &plain_keys, key_range step, uint32_t first_key)
    {
        if (step.end - step.begin == STEP_KEYS && step.begin >= plain_keys.begin &&
            step.end <= plain_keys.end)
            return input.scale;
        finish_scores(input, rows, step, step.begin / STEP_KEYS * STEP_KEYS + first_key);
        return 1;
    }

    /* Turns scores times `scale` into weights. */
    DEVICE_METHOD void weigh(float scale)
    {
        raise_maximums(scale);
        for_each_row([&](uint32_t tile, uint32_t half) {
            float origin = softmax_origin(totals[tile][half].maximum) * LOG2_E, added = 0;
            for_each_element(scores[tile], half, [&](float &score, uint32_t key) {
                score = fast_exp2(fmaf(score, scale * LOG2_E, -origin));
                added = key ? added + score : score;
            });
            added += shuffle_xor(added, 1);
            added += shuffle_xor(added, 2);
            totals[tile][half].sum += added;
        });
    }

    /* accumulator += weights times values from `first_key` and `first_column` on */
    template <typename Values>
    DEVICE_METHOD void add_values(Values &values, uint32_t first_key, uint32_t first_column)
    {
#pragma unroll
        for (uint32_t key = 0; key < KEYS; key += 16) {
            uint32_t weights[TILES][4];
#pragma unroll
            for (uint32_t i = 0; i < 4 * TILES; i++) {
                const float *pair = &scores[i / 4][key / 8 + i % 4 / 2][i % 2 * 2];
                weights[i / 4][i % 4] = i % 2 < ROWS / 8 ? pack_pair<TYPE>(pair[0], pair[1]) : 0;
            }
#pragma unroll
            for (uint32_t chunk = 0; chunk < COLUMNS / CHUNK_ELEMENTS; chunk += 2) {
                uint32_t pairs[4];
                load_matrices_transposed(pairs, values.at(lane() % 16, lane() / 16, first_key + key,
                                                          first_column / CHUNK_ELEMENTS + chunk));
                multiply(accumulator, chunk, weights, pairs);
            }
        }
    }

    /* Puts one of the lane's rows of the accumulator in `row` of a float_tile. */
    template <typename Floats>
    DEVICE_METHOD void store_row(uint32_t tile, uint32_t half, Floats &floats, uint32_t row,
                                 uint32_t first_column) const
    {
#pragma unroll
        for (uint32_t i = 0; i < COLUMNS / 8; i++) {
            float4 *chunk = floats.at(row, own_column() / 4, 0, first_column / 4 + 2 * i);
            const float *pair = &accumulator[tile][i][2 * half];
            reinterpret_cast<float2 *>(chunk)[lane() % 2] = {pair[0], pair[1]};
        }
    }

  private:
    template <uint32_t COUNT>
    DEVICE_INLINE void clear(float (&fragments)[TILES][COUNT][4])
    {
#pragma unroll
        for (uint32_t i = 0; i < TILES * COUNT * 4; i++)
            fragments[i / 4 / COUNT][i / 4 % COUNT][i % 4] = 0;
    }

    /* Applies scale, softcap, ALiBi and masks. The warp's first key is at `first_position`, and
     * only those in `step` count. */
    DEVICE_METHOD void finish_scores(const sluice_input &input, const packed_row *rows,
                                     key_range step, uint32_t first_position)
    {
        float scale = input.scale;
        if (input.softcap != 0) {
            /* A softcap that fast_divide() cannot take changes no score anyway. */
            float softcap = fminf(input.softcap, 0x1p100f), shrink = fast_divide(scale, softcap);
            for_each_row([&](uint32_t tile, uint32_t half) {
                for_each_element(scores[tile], half, [&](float &score, uint32_t) {
                    score = fast_tanh(score * shrink);
                });
            });
            scale = softcap;
        }
        uint32_t own_key = first_position + own_column();
        for_each_row([&](uint32_t tile, uint32_t half) {
            const packed_row &row = rows[own_row(tile, half)];
            key_range seen = key_range_meet(row.keys, step);
            int begin = (int)(seen.begin - own_key), end = (int)(seen.end - own_key);
            float distance = (float)((int64_t)row.position - own_key), slope = row.slope;
            for_each_element(scores[tile], half, [&](float &score, uint32_t key) {
                float biased = fmaf(-slope, fabsf(distance - key), score * scale);
                score = (int)key >= begin && (int)key < end ? biased : -INFINITY;
            });
        });
    }

    /* Raises the maximums to cover the scores times `scale`, which is positive. */
    DEVICE_METHOD void raise_maximums(float scale)
    {
        float kept[TILES][2];
        bool has_risen = false;
        for_each_row([&](uint32_t tile, uint32_t half) {
            softmax_total &total = totals[tile][half];
            float top = scores[tile][0][2 * half];
            for_each_element(scores[tile], half,
                             [&](float &score, uint32_t) { top = fmaxf(top, score); });
            top = fmaxf(top, shuffle_xor(top, 1));
            top = fmaxf(top, shuffle_xor(top, 2));
            float maximum = fmaxf(total.maximum, top * scale);
            has_risen |= maximum != total.maximum;
            kept[tile][half] = softmax_weight(total.maximum, maximum);
            total.maximum = maximum;
        });
        if (!warp_ballot(has_risen)) return;
        for_each_row([&](uint32_t tile, uint32_t half) {
            totals[tile][half].sum *= kept[tile][half];
            for_each_element(accumulator[tile], half,
                             [&](float &sum, uint32_t) { sum *= kept[tile][half]; });
        });
    }

    /* Adds a 16x16 product to two neighbouring fragments of each tile. */
    template <uint32_t COUNT>
    DEVICE_INLINE void multiply(float (&sums)[TILES][COUNT][4], uint32_t fragment,
                                const uint32_t (&a)[TILES][4], const uint32_t (&b)[4])
    {
#pragma unroll
        for (uint32_t tile = 0; tile < TILES; tile++) {
            mma_16x8x16<TYPE>(sums[tile][fragment], a[tile], b[0], b[1]);
            mma_16x8x16<TYPE>(sums[tile][fragment + 1], a[tile], b[2], b[3]);
        }
    }
};
