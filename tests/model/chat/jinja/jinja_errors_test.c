#include "base/utf8.h"
#include "tests/model/chat/jinja/rendering.h"

static void unsupported_constructs_are_named_with_their_line(void **state)
{
    (void)state;
    assert_does_not_compile("\r\n{% include 'a' %}", "line 2: the statement 'include' is not");
    assert_does_not_compile("{{ 'a\n' |\nwordwrap\n}}", "line 3: the filter 'wordwrap' is not");
    assert_does_not_compile("{#\n#}{{ 1 is prime }}", "line 2: the test 'prime' is not");
    assert_does_not_compile("\n{{ s.zfill(3) }}", "line 2: the method 'zfill' is not");
    assert_does_not_compile("\n{{ lipsum() }}\n{{ 1 }}", "line 2: the function 'lipsum' is not");
    assert_does_not_compile("{{ xs | map('wordwrap') }}", "the filter 'wordwrap'");
    assert_does_not_compile("{{ xs | selectattr('a', 'prime') }}", "the test 'prime'");
    assert_does_not_compile("{% for x in xs recursive %}{% endfor %}", "'recursive'");
    assert_does_not_compile("{% macro m() %}{{ varargs }}{% endmacro %}", "'varargs'");
    assert_does_not_compile("{{ range(*xs) }}", "'*'");
    assert_does_not_compile("{% if false %}{{ s | wordwrap }}{% endif %}", "'wordwrap'");
}

static void what_transformers_refuses_may_stand_in_a_branch_not_taken(void **state)
{
    (void)state;
    assert_renders("{% if false %}{{ xs.append(1) }}{{ d.pop('b') | from_json }}{% endif %}a", "a");
}

static void syntax_errors_say_what_was_expected(void **state)
{
    (void)state;
    assert_does_not_compile("{% if 1 %}\na", "line 2: expected 'endif', but the template ends");
    assert_does_not_compile("{% for x in xs %}{% endif %}", "expected 'endfor', not 'endif'");
    assert_does_not_compile("a\n{% else %}", "line 2: unexpected 'else'");
    assert_does_not_compile("{{ 1 2 }}", "expected '}}', not '2'");
    assert_does_not_compile("{{ 1 + }}", "expected 'expression'");
    assert_does_not_compile("{{ xs[] }}", "expected 'expression'");
    assert_does_not_compile("{{ 'a }}", "a string is not closed");
    assert_does_not_compile("{{ '\\ud800' }}", "invalid escape");
    assert_does_not_compile("{# a", "a comment is not closed");
    assert_does_not_compile("{% raw %}a", "'raw' is not closed");
    assert_does_not_compile("{{ a ? b }}", "unexpected character '?'");
    assert_does_not_compile("{% break %}", "outside a loop");
    assert_does_not_compile("\xff", "UTF-8");
}

static void a_raised_message_is_passed_on_as_one_line_of_whole_characters(void **state)
{
    (void)state;
    struct outcome outcome = render_with("\n{{ raise_exception('No\nsystem role') }}", NULL);
    assert_string_equal(outcome.error.message, "No?system role");
    assert_stopped(outcome, JINJA_FAILED, "");
    outcome = render_with("{{ raise_exception('a' ~ '😀' * 999) }}", NULL);
    assert_true(utf8_is_valid(text_of(outcome.error.message)));
    assert_stopped(outcome, JINJA_FAILED, "a😀");
}

static void what_cannot_match_python_fails_instead_of_differing(void **state)
{
    (void)state;
    assert_fails("{{ 2 ** 64 }}", "64 bits");
    assert_fails("{{ (-9223372036854775807 - 1) // -1 }}", "64 bits");
    assert_fails("{{ xs | select }}", "cannot print a value of type generator");
    assert_fails("{{ '%5.2f' % 1.5 }}", "not supported");
    assert_fails("{{ '{:>3}'.format(1) }}", "'{:>3}' is not supported");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unsupported_constructs_are_named_with_their_line),
        cmocka_unit_test(what_transformers_refuses_may_stand_in_a_branch_not_taken),
        cmocka_unit_test(syntax_errors_say_what_was_expected),
        cmocka_unit_test(a_raised_message_is_passed_on_as_one_line_of_whole_characters),
        cmocka_unit_test(what_cannot_match_python_fails_instead_of_differing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
