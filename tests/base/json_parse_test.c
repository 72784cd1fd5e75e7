#include "base/json_parse.h"

#include "tests/support/testing.h"

#define FIRST "{\"small\": 1, \"huge\": 100000000000000000000, \"text\": \"100000000000000000000\"}"

static void assert_only_the_huge_integer_is_real(json_t *object)
{
    assert_int_equal(json_integer_value(json_object_get(object, "small")), 1);
    assert_true(json_real_value(json_object_get(object, "huge")) == 1e20);
    assert_string_equal(json_string_value(json_object_get(object, "text")),
                        "100000000000000000000");
    json_decref(object);
}

static void an_integer_past_64_bits_becomes_a_real(void **state)
{
    (void)state;
    assert_only_the_huge_integer_is_real(json_parse(text_of(FIRST), &(json_error_t){0}));
}

static void the_first_value_is_measured_as_it_was_written(void **state)
{
    (void)state;
    json_error_t fault;
    assert_only_the_huge_integer_is_real(json_parse_first(text_of(FIRST "\n{"), &fault));
    assert_int_equal(fault.position, strlen(FIRST));
}

static void a_fault_after_a_huge_integer_is_still_found(void **state)
{
    (void)state;
    json_error_t fault;
    assert_null(json_parse_first(text_of("[100000000000000000000,\n}"), &fault));
    assert_int_equal(fault.line, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_integer_past_64_bits_becomes_a_real),
        cmocka_unit_test(the_first_value_is_measured_as_it_was_written),
        cmocka_unit_test(a_fault_after_a_huge_integer_is_still_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
