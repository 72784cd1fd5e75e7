#include <string.h>

#include "base/error.h"
#include "tests/support/testing.h"

static void context_goes_before_the_cause(void **state)
{
    (void)state;
    struct error error;
    assert_false(FAIL(&error, "%d%% wrong", 100));
    error_prefix(&error, "layer %d", 3);
    error_prefix(&error, "config.json");
    assert_string_equal(error.message, "config.json: layer 3: 100% wrong");
}

static void quoted_input_stays_on_one_line(void **state)
{
    (void)state;
    struct error error;
    error_set(&error, "%s", "a\r\nb\033[2J é");
    error_prefix(&error, "%s", "x\ny");
    assert_string_equal(error.message, "x?y: a??b?[2J é");
}

static void a_long_message_is_cut(void **state)
{
    (void)state;
    struct error error;
    error_set(&error, "%2000s", "end");
    error_prefix(&error, "file");
    assert_int_equal(strlen(error.message), sizeof error.message - 1);
    assert_memory_equal(error.message, "file: ", 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_goes_before_the_cause),
        cmocka_unit_test(quoted_input_stays_on_one_line),
        cmocka_unit_test(a_long_message_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
