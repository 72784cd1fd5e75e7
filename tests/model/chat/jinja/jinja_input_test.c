/* What a rendering makes of its input: which bytes come out quoted, the time, and the limit. */
#include "tests/model/chat/jinja/rendering.h"

/* In `expected` the quoted bytes stand between « and ». */
static void assert_marks(const char *source, const char *expected)
{
    json_t *variables = parse_variables(
        "{\"u\": \" a<b>é \", \"digits\": \"12\", \"format\": \"<%s>\", \"d\": {\"k\": [\"v\", 1]},"
        " \"own\": \"user\", \"twin\": \"user\"}");
    json_t *own_strings = json_pack("[O]", json_object_get(variables, "own"));
    struct outcome outcome =
        render_input(source, &(struct jinja_input){variables, own_strings, .max_bytes = SIZE_MAX});
    struct marked_text plain = outcome.out;
    outcome.out = (struct marked_text){0};
    bool was_quoted = false;
    for (size_t i = 0; i <= plain.bytes.length; i++) {
        bool is_quoted = marked_text_quotes(&plain, (struct span){i, i + 1});
        if (is_quoted != was_quoted) buffer_printf(&outcome.out.bytes, "%s", is_quoted ? "«" : "»");
        if (i < plain.bytes.length) buffer_append(&outcome.out.bytes, plain.bytes.data + i, 1);
        was_quoted = is_quoted;
    }
    assert_wrote(outcome, expected);
    marked_text_free(&plain);
    json_decref(own_strings);
    json_decref(variables);
}

static void variables_are_quoted_but_for_own_strings(void **state)
{
    (void)state;
    assert_marks("<s>{{ u }}{{ '</s>' }}", "<s>« a<b>é »</s>");
    assert_marks("{{ own }} {{ twin }} {{ own | upper }}", "user «user» USER");
    assert_marks("{% for key in d %}({{ key }}){% endfor %}", "(«k»)");
    assert_marks("{{ {'user': '<u>'}[twin] }} {{ u | length }}", "<u> 7");
}

static void marks_survive_joining_and_cutting(void **state)
{
    (void)state;
    assert_marks("{{ '(' + twin + ')' ~ twin }}", "(«user»)«user»");
    assert_marks("{{ ('(' + twin + ')')[3:] }} {{ ('(' + twin)[::-1] }}", "«er») «resu»(");
    assert_marks("{{ (' x' + u) | trim }}|{{ (u + 'x ').lstrip(' a') }}", "x« a<b>é»|«<b>é »x ");
    assert_marks("{{ ('x' + u + 'y').split('b') | join('-') }}", "x« a<»-«>é »y");
    assert_marks("{{ twin.join(['(', ')']) }} {{ ('-' + digits) * 2 }}", "(«user») -«12»-«12»");
    assert_marks("{% for c in '(' + digits %}{{ c }}.{% endfor %}", "(.«1».«2».");
}

static void marks_survive_rewriting(void **state)
{
    (void)state;
    assert_marks("{{ u.replace('b', 'B') }}{{ '(x)' | replace('x', twin) }}",
                 "« a<»B«>é »(«user»)");
    assert_marks("{{ ('x' + u) | upper }} {{ (twin + 'X') | title }}", "X« A<B>É » «User»x");
    assert_marks("{{ (twin + '\n' + twin) | indent(2) }}", "«user»\n  «user»");
    assert_marks("{{ '<' | safe + u }}", "<« a&lt;b&gt;é »");
    assert_marks("{{ '(%s)' % twin }} {{ format % 'x' }}", "(«user») «<»x«>»");
    assert_marks("{{ '({})'.format(twin) }} {{ strftime_now(twin) }}", "(«user») «user»");
    assert_marks("{{ digits | int + 1 }} {{ digits | float }} {{ '3' | int }}", "«13» «12.0» 3");
}

static void marks_survive_json_and_repr(void **state)
{
    (void)state;
    assert_marks("{{ d | tojson }} {{ d }}", "«{\"k\": [\"v\", 1]}» «{'k': ['v', 1]}»");
    assert_marks("{{ {'a': u} | tojson(ensure_ascii=true) }}", "{\"a\": «\" a<b>\\u00e9 \"»}");
    assert_marks("{{ ['a', twin] }}", "['a', «'user'»]");
    assert_marks("{{ [1, 2] | tojson(separators=(digits, ':')) }}", "[1«12»2]");
}

static void marks_survive_macros_blocks_and_namespaces(void **state)
{
    (void)state;
    assert_marks("{% macro m(x) %}({{ x }}){% endmacro %}{{ m(m(twin)) }}", "((«user»))");
    assert_marks("{% set x %}({{ twin }}){% endset %}{{ x }}", "(«user»)");
    assert_marks("{% filter upper %}x{{ twin }}{% endfilter %}", "X«USER»");
    assert_marks("{% set ns = namespace(t='') %}"
                 "{% for c in digits %}{% set ns.t = ns.t + c + ',' %}{% endfor %}{{ ns.t }}",
                 "«1»,«2»,");
}

static void strftime_now_formats_the_given_time(void **state)
{
    (void)state;
    struct tm noon = {.tm_year = 125, .tm_mon = 2, .tm_mday = 4, .tm_hour = 12, .tm_isdst = -1};
    struct jinja_input input = {.now = mktime(&noon), .max_bytes = SIZE_MAX};
    assert_wrote(render_input("{{ strftime_now('%d %b %Y, %-d %B %H:%M%z') }}", &input),
                 "04 Mar 2025, 4 March 12:00");
}

static void the_result_may_fill_max_bytes_but_not_pass_it(void **state)
{
    (void)state;
    struct jinja_input input = {.max_bytes = 4};
    assert_wrote(render_input("ab{{ ('c' * 99)[:2] }}", &input), "abcc");
    assert_stopped(render_input("ab{{ 'c' * 3 }}", &input), JINJA_TOO_LONG, "4 bytes");
}

static void a_nul_in_the_template_or_a_variable_is_kept(void **state)
{
    (void)state;
    static const char source[] = "\0{{ '\0' ~ nul }}", expected[] = "\0\0a\0b";
    struct error error;
    struct jinja_template *template =
        jinja_compile((struct text){source, sizeof source - 1}, &error);
    json_t *variables = parse_variables(SAMPLE_VARIABLES);
    struct jinja_input input = {variables, .max_bytes = SIZE_MAX};
    struct marked_text out = {0};
    assert_non_null(template);
    assert_int_equal(jinja_render(template, &input, &out, &error), JINJA_OK);
    assert_true(text_equal(buffer_text(&out.bytes), (struct text){expected, sizeof expected - 1}));
    marked_text_free(&out);
    json_decref(variables);
    jinja_free(template);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_are_quoted_but_for_own_strings),
        cmocka_unit_test(marks_survive_joining_and_cutting),
        cmocka_unit_test(marks_survive_rewriting),
        cmocka_unit_test(marks_survive_json_and_repr),
        cmocka_unit_test(marks_survive_macros_blocks_and_namespaces),
        cmocka_unit_test(strftime_now_formats_the_given_time),
        cmocka_unit_test(the_result_may_fill_max_bytes_but_not_pass_it),
        cmocka_unit_test(a_nul_in_the_template_or_a_variable_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
