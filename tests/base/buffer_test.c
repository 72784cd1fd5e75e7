#include "base/buffer.h"
#include "tests/support/testing.h"

static void an_empty_buffer_is_empty_text(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    buffer_append(&buffer, NULL, 0);
    assert_non_null(buffer_text(&buffer).data);
    assert_int_equal(buffer_text(&buffer).length, 0);
    assert_false(buffer.failed);
}

static void bytes_survive_growth_and_removal(void **state)
{
    (void)state;
    enum { COUNT = 1000, REMOVED = 300 };
    struct buffer buffer = {0};
    for (uint32_t i = 0; i < COUNT; i++)
        buffer_append(&buffer, &i, sizeof i);
    buffer_remove_front(&buffer, REMOVED * sizeof(uint32_t));
    assert_int_equal(buffer.length, (COUNT - REMOVED) * sizeof(uint32_t));
    for (uint32_t i = REMOVED; i < COUNT; i++)
        assert_int_equal(((uint32_t *)buffer.data)[i - REMOVED], i);
    buffer_free(&buffer);
    assert_null(buffer.data);
}

static void printing_leaves_a_string_at_every_length(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    for (size_t length = 1; length < 300; length++) {
        buffer_printf(&buffer, "%zu", length % 10);
        assert_int_equal(buffer.length, length);
        assert_int_equal(strlen(buffer.data), length);
    }
    assert_memory_equal(buffer.data, "12345678901", 11);
    buffer_free(&buffer);
}

static void a_failure_is_remembered_and_keeps_what_was_there(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    buffer_append_text(&buffer, text_of("kept"));
    assert_null(buffer_extend(&buffer, SIZE_MAX));
    buffer_printf(&buffer, "lost");
    assert_true(buffer.failed);
    assert_true(text_equal(buffer_text(&buffer), text_of("kept")));
    buffer_free(&buffer);
    assert_false(buffer.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_buffer_is_empty_text),
        cmocka_unit_test(bytes_survive_growth_and_removal),
        cmocka_unit_test(printing_leaves_a_string_at_every_length),
        cmocka_unit_test(a_failure_is_remembered_and_keeps_what_was_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
