#include "kernels/dtype.h"
#include "tests/support/testing.h"

static void fp16_has_the_values_of_the_standard(void **state)
{
    (void)state;
    assert_close(fp16_to_float(0x0001), 0x1p-24, 0);
    assert_close(fp16_to_float(0x03ff), 1023 * 0x1p-24, 0);
    assert_close(fp16_to_float(0x0400), 0x1p-14, 0);
    assert_close(fp16_to_float(0xbe00), -1.5, 0);
    assert_close(fp16_to_float(0x7bff), 65504, 0);
    assert_close(fp16_to_float(0xfc00), -INFINITY, 0);
    assert_true(isnan(fp16_to_float(0x7c01)));
}

/* Each value comes back as itself, and the point midway to the next goes to the even one. */
static void assert_rounds_to_nearest_even(float (*to_float)(uint16_t),
                                          uint16_t (*from_float)(float), uint16_t largest)
{
    for (uint16_t bits = 0; bits < largest; bits++) {
        float low = to_float(bits), middle = low + (to_float(bits + 1) - low) / 2;
        assert_int_equal(from_float(low), bits);
        assert_int_equal(from_float(-low), bits | 0x8000);
        assert_int_equal(from_float(nextafterf(middle, 0)), bits);
        assert_int_equal(from_float(middle), bits + bits % 2);
        assert_int_equal(from_float(nextafterf(middle, INFINITY)), bits + 1);
    }
    assert_close(to_float(from_float(INFINITY)), INFINITY, 0);
    assert_true(isnan(to_float(from_float(float_from_bits(0x7fffffff)))));
}

static void conversions_round_to_nearest_even(void **state)
{
    (void)state;
    assert_rounds_to_nearest_even(fp16_to_float, fp16_from_float, 0x7bff);
    assert_rounds_to_nearest_even(bf16_to_float, bf16_from_float, 0x7f7f);
    assert_int_equal(fp16_from_float(65519), 0x7bff);
    assert_int_equal(fp16_from_float(65520), 0x7c00);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fp16_has_the_values_of_the_standard),
        cmocka_unit_test(conversions_round_to_nearest_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
