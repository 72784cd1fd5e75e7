/* Hostile templates and variables meet a bound; large honest ones do not. Since the bounds grow
 * with the input, what passes here is also not quadratic. */
#include <stdio.h>

#include "tests/model/chat/jinja/rendering.h"

/* The linker sends the interpreter's allocations here. */
void *failing_malloc(size_t size) __asm__("__wrap_malloc");
void *real_malloc(size_t size) __asm__("__real_malloc");
void *failing_realloc(void *block, size_t size) __asm__("__wrap_realloc");
void *real_realloc(void *block, size_t size) __asm__("__real_realloc");

static size_t allocations_left = SIZE_MAX; /* before one that fails */

void *failing_malloc(size_t size)
{
    return allocations_left-- == 0 ? NULL : real_malloc(size);
}

void *failing_realloc(void *block, size_t size)
{
    return allocations_left-- == 0 ? NULL : real_realloc(block, size);
}

static void every_failed_allocation_is_an_error(void **state)
{
    (void)state;
    struct text source = text_of("{% for x in xs %}{{ s * 9000 }}{{ d | tojson }}{% endfor %}");
    json_t *variables = parse_variables(SAMPLE_VARIABLES);
    struct jinja_input input = {variables, .max_bytes = SIZE_MAX};
    size_t failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        struct outcome outcome = {.result = JINJA_NO_MEMORY};
        allocations_left = failures;
        struct jinja_template *template = jinja_compile(source, &outcome.error);
        if (template) outcome.result = jinja_render(template, &input, &outcome.out, &outcome.error);
        has_failed = allocations_left > failures;
        allocations_left = SIZE_MAX;
        jinja_free(template);
        assert_stopped(outcome, has_failed ? JINJA_NO_MEMORY : JINJA_OK,
                       has_failed ? "out of memory" : "");
    }
    assert_true(failures > 5);
    json_decref(variables);
}

/* `start`, then `part` many times, then `end`. */
static struct buffer repeated(const char *start, const char *part, int count, const char *end)
{
    struct buffer source = {0};
    buffer_append_text(&source, text_of(start));
    for (int i = 0; i < count; i++)
        buffer_append_text(&source, text_of(part));
    buffer_printf(&source, "%s", end);
    return source;
}

static void deep_or_huge_templates_do_not_compile(void **state)
{
    (void)state;
    static const char *const nests[][2] = {
        {"{{ ", "("},       {"{{ ", "["},     {"{{ ", "-"},
        {"{{ ", "not "},    {"{{ ", "a["},    {"{{ ", "1 if 1 else "},
        {"", "{% if 1 %}"}, {"{% set ", "("},
    };
    for (size_t i = 0; i < COUNT_OF(nests); i++) {
        struct buffer source = repeated(nests[i][0], nests[i][1], 50000, "");
        assert_does_not_compile(source.data, "nested too deeply");
        buffer_free(&source);
    }
    struct buffer source = repeated("", "12345678", 200000, "");
    assert_does_not_compile(source.data, "longer than");
    buffer_free(&source);
}

#define NEST_DEEPLY                                                                                \
    "{% set ns = namespace(a=[]) %}{% for i in range(5000) %}{% set ns.a = [ns.a] %}{% endfor %}"

static void recursion_is_bounded(void **state)
{
    (void)state;
    assert_fails("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nested too deeply");
    assert_fails("{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "nested too deeply");
    assert_fails("{% set ns = namespace() %}{% set ns.a = ns %}{{ ns }}", "nested too deeply");
    assert_fails(NEST_DEEPLY "{{ ns.a | tojson }}", "nested too deeply");
    assert_fails(NEST_DEEPLY "{{ ns.a < ns.a }}", "nested too deeply");
    struct buffer source = repeated("{{ 1", "|abs", 5000, " }}");
    assert_fails(source.data, "nested too deeply");
    buffer_free(&source);
    assert_renders("{% macro m(i) %}{% if i %}{{ m(i - 1) }}{% else %}end{% endif %}{% endmacro %}"
                   "{{ m(200) }}",
                   "end");
}

static void deep_variables_are_refused(void **state)
{
    (void)state;
    json_t *nest = json_array();
    for (int i = 0; i < 2000; i++)
        nest = json_pack("[o]", nest);
    json_t *variables = json_pack("{so}", "a", nest);
    assert_stopped(render_with("{{ a }}", variables), JINJA_FAILED, "nested too deeply");
    json_decref(variables);
}

#define DOUBLE(first, doubled)                                                                     \
    "{% set ns = namespace(a=" first ") %}{% for i in range(99) %}{% set ns.a = " doubled " %}"    \
    "{% endfor %}"

static void steps_and_memory_are_bounded(void **state)
{
    (void)state;
    assert_fails("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
                 "too many steps");
    assert_fails("{% set t = 'a' * 99999 %}{% for i in range(99999) if 'b' in t %}{% endfor %}",
                 "too many steps");
    assert_fails(DOUBLE("[]", "[ns.a, ns.a]") "{{ ns.a == ns.a }}", "too many steps");
    assert_fails(DOUBLE("'a'", "ns.a + ns.a"), "too much memory");
    assert_fails("{{ [1] * 9223372036854775807 }}", "too much memory");
    assert_renders("{{ '' * 9223372036854775807 }}", "");
}

static void values_kept_in_a_namespace_outlive_their_loop(void **state)
{
    (void)state;
    assert_renders("{% set ns = namespace() %}{% for x in xs %}{% set y = x ~ '!' %}"
                   "{% macro m() %}{{ y }}{% endmacro %}{% set ns.m = m %}{% set ns.loop = loop %}"
                   "{% endfor %}{% set filler = s * 99 %}{% set m = ns.m %}"
                   "{{ m() }}{{ ns.loop.previtem }}",
                   "2!1");
}

static void assert_renders_messages(int count, int bytes_each, const char *source,
                                    const char *expected)
{
    struct buffer content = repeated("", "a", bytes_each, "");
    json_t *message = json_pack("{ssss}", "role", "user", "content", content.data);
    json_t *messages = json_array(), *variables = json_pack("{so}", "messages", messages);
    for (int i = 0; i < count; i++)
        json_array_append(messages, message);
    assert_wrote(render_with(source, variables), expected);
    json_decref(variables);
    json_decref(message);
    buffer_free(&content);
}

static void growing_a_string_or_list_in_a_loop_is_linear(void **state)
{
    (void)state;
    assert_renders_messages(2000, 15000,
                            "{% set ns = namespace(t='') %}{% for m in messages %}"
                            "{% set ns.t = ns.t + '<' + m.content + '>' %}{% endfor %}"
                            "{{ ns.t | length }}",
                            "30004000");
    assert_renders_messages(50000, 1,
                            "{% set ns = namespace(a=[]) %}{% for m in messages %}"
                            "{% set ns.a = ns.a + [m] %}{% endfor %}{{ ns.a | length }}",
                            "50000");
}

static void slicing_the_messages_in_a_loop_copies_nothing(void **state)
{
    (void)state;
    assert_renders_messages(50000, 1,
                            "{% for m in messages if messages[::-1][1:] %}"
                            "{% for later in messages[loop.index:] %}{% break %}{% endfor %}"
                            "{{ loop.index if loop.last }}{% endfor %}",
                            "50000");
}

static void a_scan_of_all_messages_for_each_message_fits(void **state)
{
    (void)state;
    assert_renders_messages(1000, 1,
                            "{% for m in messages %}{% for other in messages %}"
                            "{% if other.role ~ '!' == 'tool!' %}?{% endif %}"
                            "{% endfor %}{% endfor %}done",
                            "done");
}

static void a_large_object_is_searched_by_key(void **state)
{
    (void)state;
    json_t *object = json_object(), *variables = json_pack("{so}", "d", object);
    for (int i = 0; i < 100000; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        json_object_set_new(object, key, json_integer(i));
    }
    assert_wrote(render_with("{% for k in d if d[k] != k | int %}?{% endfor %}"
                             "{{ 'x' in d }} {{ 1 in d }} {{ (d | list)[10] }}",
                             variables),
                 "False False 10");
    json_decref(variables);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_failed_allocation_is_an_error),
        cmocka_unit_test(deep_or_huge_templates_do_not_compile),
        cmocka_unit_test(recursion_is_bounded),
        cmocka_unit_test(deep_variables_are_refused),
        cmocka_unit_test(steps_and_memory_are_bounded),
        cmocka_unit_test(values_kept_in_a_namespace_outlive_their_loop),
        cmocka_unit_test(growing_a_string_or_list_in_a_loop_is_linear),
        cmocka_unit_test(slicing_the_messages_in_a_loop_copies_nothing),
        cmocka_unit_test(a_scan_of_all_messages_for_each_message_fits),
        cmocka_unit_test(a_large_object_is_searched_by_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
