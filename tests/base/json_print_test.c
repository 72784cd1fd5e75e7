#include "base/json_print.h"

#include "base/json_parse.h"
#include "base/random.h"
#include "tests/support/testing.h"

static void assert_prints_as_written(const char *json, size_t layout)
{
    json_t *value = json_parse(text_of(json), &(json_error_t){0});
    struct buffer out = {0};
    json_print(&out, value, layout);
    buffer_append(&out, "", 1);
    assert_false(out.failed);
    assert_string_equal(out.data, json);
    buffer_free(&out);
    json_decref(value);
}

static void a_real_gets_no_more_digits_than_it_needs(void **state)
{
    (void)state;
    assert_prints_as_written("0.1", 0);
    assert_prints_as_written("0.3333333333333333", 0);
    assert_prints_as_written("0.30000000000000004", 0);
    assert_prints_as_written("-1.7976931348623157e308", 0); /* with fewer it would overflow */
}

static void reals_are_found_at_any_depth_and_in_either_layout(void **state)
{
    (void)state;
    assert_prints_as_written("{\"a\": [1, 2.0, \"\\u0000\"], \"b\": [{\"c\": 0.1}]}", 0);
    assert_prints_as_written("{\"a\":null,\"b\":[0.5,{\"c\":0.30000000000000004}]}", JSON_COMPACT);
}

static void any_real_reads_back_exactly(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 10000; i++) {
        uint64_t bits = random_bits(0, i);
        double real;
        memcpy(&real, &bits, sizeof real);
        if (!isfinite(real)) continue;
        json_t *value = json_real(real);
        struct buffer out = {0};
        json_print(&out, value, 0);
        json_t *read_back = json_parse(buffer_text(&out), &(json_error_t){0});
        assert_true(json_equal(read_back, value));
        json_decref(read_back);
        json_decref(value);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_real_gets_no_more_digits_than_it_needs),
        cmocka_unit_test(reals_are_found_at_any_depth_and_in_either_layout),
        cmocka_unit_test(any_real_reads_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
