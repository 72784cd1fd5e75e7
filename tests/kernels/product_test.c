/* The CPU's products with integer weights, against sums in double precision. */
#include <stdlib.h>

#include "base/check.h"
#include "kernels/cpu/multiply.h"
#include "kernels/cpu/pack.h"
#include "kernels/cpu/quantize.h"
#include "kernels/host/memory.h"
#include "tests/support/devices.h"

/* Two panels, of which one is short, over more than one piece of packing and a short last group. */
enum { OUTPUTS = 37, STRIDE = 2 * BLOCK_SIZE, INPUTS = 1184, ROWS = 2 * MOST_TILE_ROWS + 1 };

static const enum weight_format formats[] = {WEIGHTS_INT16, WEIGHTS_INT8, WEIGHTS_MXFP4};

struct problem {
    enum weight_format format;
    float weights[OUTPUTS][INPUTS], inputs[ROWS][INPUTS], outputs[ROWS][STRIDE];
    uint8_t codes[OUTPUTS][INPUTS / 2], exponents[OUTPUTS][INPUTS / MXFP4_GROUP];
};

/* Whole numbers times a power of two for each group, with the largest in each, so that rounding to
 * 8 bits changes nothing. Every fourth `line` has only the largest, which no sum may saturate on.
 */
static void fill_exact(struct dice *dice, enum weight_format format, uint32_t line, float *values)
{
    float scale = 0;
    for (uint32_t i = 0; i < INPUTS; i++) {
        if (i % INT8_GROUP == 0) scale = ldexpf(line % 8 ? 1 : -1, -(int)dice_between(dice, 0, 3));
        bool is_largest = line % 4 == 0 || i % BLOCK_SIZE == line % BLOCK_SIZE;
        float level = (float)dice_between(dice, 0, 2 * INT8_MAX) - INT8_MAX;
        values[i] = scale * (is_largest ? INT8_MAX : level);
    }
    if (format == WEIGHTS_INT8) mix_blocks(values, INPUTS, values); /* which the kernel undoes */
}

static void fill_mxfp4(struct dice *dice, uint32_t output, struct problem *problem)
{
    static const float magnitudes[] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
    for (uint32_t i = 0; i < INPUTS; i++) {
        uint8_t *exponent = &problem->exponents[output][i / MXFP4_GROUP];
        if (i % MXFP4_GROUP == 0) *exponent = (uint8_t)dice_between(dice, 120, 130);
        uint32_t code = output % 4 == 0 ? 7 : dice_between(dice, 0, 15);
        problem->codes[output][i / 2] |= (uint8_t)(code << i % 2 * 4);
        problem->weights[output][i] =
            ldexpf(code & 8 ? -magnitudes[code & 7] : magnitudes[code], *exponent - 127);
    }
}

static struct problem *make_problem(enum weight_format format)
{
    struct problem *problem = calloc(1, sizeof *problem);
    CHECK(problem);
    problem->format = format;
    struct dice dice = {format, 0};
    for (uint32_t output = 0; output < OUTPUTS; output++) {
        if (format == WEIGHTS_MXFP4)
            fill_mxfp4(&dice, output, problem);
        else
            fill_exact(&dice, format, output, problem->weights[output]);
    }
    for (uint32_t row = 0; row < ROWS; row++)
        fill_exact(&dice, format, row, problem->inputs[row]);
    return problem;
}

static void multiply(struct problem *problem, uint32_t row_count)
{
    struct linear_source source = {{problem->weights, SLUICE_FP32, OUTPUTS, INPUTS, NULL},
                                   .as_int8 = problem->format == WEIGHTS_INT8};
    if (problem->format == WEIGHTS_MXFP4) {
        source.weight.data = problem->codes;
        source.weight.mxfp4_scales = problem->exponents[0];
    }
    const struct cpu_device *device = cpu_device_of(test_device);
    struct linear linear = linear_measure(WEIGHTS_INT16, LINEAR_PLAIN, &source);
    void *packed = host_alloc(test_device, linear_bytes(&linear));
    void *inputs = host_alloc(test_device, operands_bytes(ROWS, linear.depth_blocks));
    CHECK(packed && inputs);
    linear_pack(device, &linear, packed, LINEAR_PLAIN, &source);
    struct operands rows = operands_for(&linear, inputs);
    for (uint32_t row = 0; row < row_count; row++)
        device->kernels->store_row(rows, row, problem->inputs[row]);
    memset(problem->outputs, 0xff, sizeof problem->outputs); /* NaN */
    struct product product = {
        PRODUCT_STORE,   &linear, rows, .row_count = row_count, .floats = problem->outputs[0],
        .stride = STRIDE};
    cpu_multiply(device, &product, 1);
    free(packed);
    free(inputs);
}

/* Each input may be off by `input_error`, and float sums by a little of their terms. */
static void assert_row_is_right(const struct problem *problem, uint32_t row, double input_error)
{
    for (uint32_t output = 0; output < OUTPUTS; output++) {
        double want = 0, allowed = 0;
        for (uint32_t i = 0; i < INPUTS; i++) {
            double weight = problem->weights[output][i], input = problem->inputs[row][i];
            want += weight * input;
            allowed += fabs(weight) * (input_error + fabs(input) * 0x1p-21);
        }
        assert_close(problem->outputs[row][output], want, allowed);
    }
}

static void sums_are_right_and_alike_at_any_row_count(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    const double half_a_level = 0.5 * INT8_MAX / INT16_MAX;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct problem *all = make_problem(formats[i]), *some = make_problem(formats[i]);
        multiply(all, ROWS);
        for (uint32_t row = 0; row < ROWS; row++)
            assert_row_is_right(all, row, half_a_level);
        for (uint32_t count = 1; count <= MOST_TILE_ROWS + 1; count++) {
            multiply(some, count);
            assert_memory_equal(some->outputs, all->outputs, count * sizeof *all->outputs);
        }
        free(all);
        free(some);
    }
}

static void an_outlier_costs_precision_only_in_its_own_group(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct problem *problem = make_problem(formats[i]);
        for (uint32_t output = 0; output < OUTPUTS; output++) {
            memset(problem->weights[output], 0, INT8_GROUP * sizeof(float));
            memset(problem->codes[output], 0, INT8_GROUP / 2);
        }
        multiply(problem, 2);
        float before[2][STRIDE];
        memcpy(before, problem->outputs, sizeof before);
        problem->inputs[1][0] = 1e9f;
        multiply(problem, 2);
        for (uint32_t j = 0; j < 2 * OUTPUTS; j++)
            assert_close(problem->outputs[j % 2][j / 2], before[j % 2][j / 2], 0);
        free(problem);
    }
}

static void an_input_that_is_not_finite_spoils_its_row_alone(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct problem *problem = make_problem(formats[i]);
        problem->inputs[0][INPUTS - 1] = NAN;
        problem->inputs[1][1] = -INFINITY;
        memset(problem->inputs[2], 0, sizeof *problem->inputs);
        multiply(problem, 3);
        for (uint32_t output = 0; output < OUTPUTS; output++)
            assert_false(isfinite(problem->outputs[0][output]) ||
                         isfinite(problem->outputs[1][output]));
        assert_row_is_right(problem, 2, 0);
        free(problem);
    }
}

/* A sum is largest where the two sides point the same way. Each side sweeps from one power of two
 * to the next, so some have a norm just under the limit. */
static void int16_sums_of_parallel_spans_do_not_overflow(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    static const uint32_t widths[] = {1, 2, 4, 5, SPAN_DEPTH};
    struct problem *problem = make_problem(WEIGHTS_INT16);
    for (uint32_t run = 0; run < 4 * COUNT_OF(widths); run++) {
        for (uint32_t i = 0; i < INPUTS; i++) {
            float sign = i % SPAN_DEPTH >= widths[run / 4] ? 0 : i % 3 ? 1 : -1;
            for (uint32_t row = 0; row < ROWS; row++)
                problem->inputs[row][i] = sign * (row % 2 ? -1 : 1) * (float)(255 - 5 * row);
            for (uint32_t output = 0; output < OUTPUTS; output++)
                problem->weights[output][i] = sign * (float)(128 + (run * 32 + output) % 128);
        }
        multiply(problem, ROWS);
        for (uint32_t row = 0; row < ROWS; row++)
            assert_row_is_right(problem, row, 0);
    }
    free(problem);
}

/* Bell-shaped, over `octaves` of magnitude. */
static float varied(struct dice *dice, uint32_t octaves)
{
    float value = dice_float(dice, 1) + dice_float(dice, 1) + dice_float(dice, 1);
    return ldexpf(value, (int)dice_between(dice, 0, octaves));
}

/* What makes int16 a fair stand-in for bf16 weights, at any size of either side. A norm's
 * gains, or a checkpoint's own rescaling, make some inputs large and their weights small. */
static void int16_errs_far_less_than_rounding_inputs_to_bf16(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    struct problem *problem = make_problem(WEIGHTS_INT16);
    struct dice dice = {1, 0};
    for (uint32_t run = 0; run < 12; run++) {
        uint32_t octaves = run / 3 % 2 ? 12 : 0;
        for (uint32_t i = 0; i < INPUTS; i++) {
            float size = ldexpf(1, 20 * (int)(run % 3) - 20);
            if (run >= 6 && i % 50 == 0) size *= i % 100 ? 1e4f : 1e-4f;
            for (uint32_t output = 0; output < OUTPUTS; output++)
                problem->weights[output][i] =
                    dtype_round(SLUICE_BF16, varied(&dice, octaves) * size);
            for (uint32_t row = 0; row < ROWS; row++)
                problem->inputs[row][i] = varied(&dice, octaves) / size;
        }
        multiply(problem, ROWS);
        double squares = 0, bf16_squares = 0;
        for (uint32_t j = 0; j < ROWS * OUTPUTS; j++) {
            const float *inputs = problem->inputs[j / OUTPUTS];
            double want = 0, with_bf16 = 0;
            for (uint32_t i = 0; i < INPUTS; i++) {
                double weight = problem->weights[j % OUTPUTS][i];
                want += weight * inputs[i];
                with_bf16 += weight * dtype_round(SLUICE_BF16, inputs[i]);
            }
            squares += pow(problem->outputs[j / OUTPUTS][j % OUTPUTS] - want, 2);
            bf16_squares += pow(with_bf16 - want, 2);
        }
        assert_close(sqrt(squares / bf16_squares), 0, 0.1);
    }
    free(problem);
}

static void an_int16_weight_that_is_not_finite_spoils_its_output_alone(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    struct problem *problem = make_problem(WEIGHTS_INT16);
    problem->weights[0][INPUTS - 1] = NAN;
    problem->weights[1][1] = -INFINITY;
    memset(problem->weights[2], 0, sizeof *problem->weights);
    multiply(problem, 1);
    assert_false(isfinite(problem->outputs[0][0]) || isfinite(problem->outputs[0][1]));
    assert_close(problem->outputs[0][2], 0, 0);
    assert_true(isfinite(problem->outputs[0][3]));
    free(problem);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_right_and_alike_at_any_row_count),
        cmocka_unit_test(an_outlier_costs_precision_only_in_its_own_group),
        cmocka_unit_test(an_input_that_is_not_finite_spoils_its_row_alone),
        cmocka_unit_test(int16_sums_of_parallel_spans_do_not_overflow),
        cmocka_unit_test(int16_errs_far_less_than_rounding_inputs_to_bf16),
        cmocka_unit_test(an_int16_weight_that_is_not_finite_spoils_its_output_alone),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
