/* Each expected text is what Jinja 3.1.6 gives, set up by transformers. */
#include "tests/model/chat/jinja/rendering.h"

static void white_space_goes_as_trim_blocks_and_lstrip_blocks_say(void **state)
{
    (void)state;
    assert_renders("a\n  {% if true %}\nb\n\t{% endif %}\nc", "a\nb\nc");
    assert_renders("a\n  {{ 1 }}\nb", "a\n  1\nb");
    assert_renders("a {% if true %} b {% endif %} c", "a  b  c");
    assert_renders("a \n {%- if true -%} \n b \n {{- 1 -}} \n c{% endif %}", "ab1c");
    assert_renders("  {%+ if true +%}\nb{% endif %}", "  \nb");
    assert_renders("a\n  {# note #}\nb {#- note -#} c", "a\nbc");
    assert_renders("{{ 1 }}  {% if true %}b{% endif %}", "1  b");
    assert_renders("{% if true %}\n  {% if true %}b{% endif %}{% endif %}", "b");
    assert_renders("a\u3000{{- 1 -}}\u00a0b", "a1b");
    assert_renders("a\r\nb\rc{{ 'd\r\ne' }}\r\n", "a\nb\ncd\ne");
    assert_renders("a\n\n", "a\n");
    assert_renders("", "");
    assert_renders("{% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb", "\n{{ a }} {% if %}\nb");
    assert_renders("{ a } %} }}", "{ a } %} }}");
}

static void literals_read_as_in_python(void **state)
{
    (void)state;
    assert_renders("{{ 'a\\n\\t\\\\\\'' \"b\\\"\" }}", "a\n\t\\'b\"");
    assert_renders("{{ '\\x41\\101\\u00e9\\U0001F600 \\d' }}", "AAé😀 \\d");
    assert_renders("{{ '}}' }}{{ {'a': {'b': 1}} }}", "}}{'a': {'b': 1}}");
    assert_renders("{{ 1_000 }} {{ 0x1f }} {{ 0b11 }} {{ 1.50 }} {{ 1e3 }}",
                   "1000 31 3 1.5 1000.0");
    assert_renders("{{ [1, 2,] }} {{ (1,) }} {{ () }} {{ 1, 2 }} {{ (1) }}",
                   "[1, 2] (1,) () (1, 2) 1");
    assert_renders("{{ [[1, 2]].0.1 }} {{ true }} {{ None }}", "2 True None");
    assert_renders("{{ {'a': 1, 'b': 2, 'a': 3, 1: 4, true: 5} }}", "{'a': 3, 'b': 2, 1: 5}");
}

static void values_print_as_in_python(void **state)
{
    (void)state;
    assert_renders("{{ d }} {{ null }}", "{'b': 1, 'A': [True, None], 'c': 'x'} None");
    assert_renders("{{ [\"it's\", 'a\"b', \"'\\\"\", '\\n\\\\', 'é\\u00a0\\u200b\\x7f', nul] }}",
                   "[\"it's\", 'a\"b', '\\'\"', '\\n\\\\', 'é\\xa0\\u200b\\x7f', 'a\\x00b']");
    assert_renders("{{ [1.0, 0.1, 1e15, 1e16, 0.0001, 0.00001, -0.0, 1.5e300] }}",
                   "[1.0, 0.1, 1000000000000000.0, 1e+16, 0.0001, 1e-05, -0.0, 1.5e+300]");
    assert_renders("{{ 0.1 + 0.2 }} {{ 5e-324 }} {{ 2 ** -44 }} {{ 123456.789 }}",
                   "0.30000000000000004 5e-324 5.684341886080802e-14 123456.789");
    assert_renders("{{ d.keys() }} {{ {'a': 1}.items() }} {{ namespace(a=1) }}",
                   "dict_keys(['b', 'A', 'c']) dict_items([('a', 1)]) <Namespace {'a': 1}>");
    assert_renders("{{ [missing, 'a' | safe] }}", "[Undefined, Markup('a')]");
}

static void operators_follow_python_and_jinja_precedence(void **state)
{
    (void)state;
    assert_renders(
        "{{ 1 + 2 * 3 }} {{ 7 / 2 }} {{ 4 / 2 }} {{ 2 ** 3 ** 2 }} {{ -2 ** 2 }} {{ true + 1 }}",
        "7 3.5 2.0 64 4 2");
    assert_renders("{{ -7 // 2 }} {{ -7 % 3 }} {{ 7 % -3 }} {{ 7.5 // 2 }} {{ -7.5 % 2 }}",
                   "-4 2 -2 3.0 0.5");
    assert_renders("{{ 'ab' * 2 }} {{ 2 * [1] }} {{ 'a' * -1 }} {{ [1] + [2] }} {{ (1,) + (2,) }}",
                   "abab [1, 1]  [1, 2] (1, 2)");
    assert_renders("{{ 1 ~ 2 * 3 ~ null ~ missing }} {{ 'a' + s | upper }} {{ -n | abs }}",
                   "16None aHÉLLO WÖRLD 7");
    assert_renders("{{ 1 < 2 < 3 }} {{ 3 > 2 > 2 }} {{ 1 == 1.0 == true }} {{ 'é' > 'z' }} {{ [1, "
                   "2] < [1, 3] }}",
                   "True False True True True");
    assert_renders(
        "{{ [1] == (1,) }} {{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }} {{ null != missing }}",
        "False True True");
    assert_renders("{{ 'ö' in s }} {{ 2 in xs }} {{ 'z' not in d }} {{ not 1 in xs }}",
                   "True True True False");
    assert_renders("{{ 0 or 'a' }} {{ 1 and [] }} {{ '' and missing.x }} {{ not 0.0 }}",
                   "a []  True");
    assert_renders("{{ 1 if false else 2 if true else 3 }}[{{ 1 if false }}]", "2[]");
    assert_renders("{{ '%s=%d %r%%' % (s, n, 'x') }} {{ '%s' | format(xs) }}",
                   "héllo wörld=7 'x'% [3, 1, 2]");
    assert_renders("{{ '{}{{{}}}'.format(1, 2) }} {{ '{1}{a}'.format(1, 2, a=3) }}", "1{2} 23");
    assert_renders("{{ '<' + '<b>' | safe + '\"' }} {{ '<' ~ '<b>' | safe }} {{ '<&' | e | e }}",
                   "&lt;<b>&#34; <<b> &lt;&amp;");
}

static void undefined_is_empty_until_it_is_looked_into(void **state)
{
    (void)state;
    assert_renders("[{{ missing }}{{ d.z }}{{ xs[9] }}{{ null.x }}{{ s[99] }}{{ s[-99] }}]", "[]");
    assert_renders("{{ missing | length }} {{ missing | list }} {{ 1 in missing }} {{ missing | "
                   "items | list }}",
                   "0 [] False []");
    assert_renders("{{ missing | default('a') }} {{ null | default('a') }} {{ '' | d('a', true) }}",
                   "a None a");
    assert_renders("{{ missing is iterable }} {{ missing == other }} {{ strftime_now is defined }}",
                   "True True True");
    assert_renders("{{ {'items': 1}.items is callable }} {{ {'items': 1}['items'] }} {{ "
                   "{}['items'] is defined }}",
                   "True 1 True");
}

static void loops_have_their_variable_and_controls(void **state)
{
    (void)state;
    assert_renders("{% for x in xs %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ "
                   "loop.revindex0 }}{{ loop.length }} {% endfor %}",
                   "10323 21213 32103 ");
    assert_renders("{% for x in xs %}{{ loop.previtem }}<{{ x }}>{{ loop.nextitem }} {{ loop.first "
                   "}} {{ loop['last'] }};{% endfor %}",
                   "<3>1 True False;3<1>2 False False;1<2> False True;");
    assert_renders("{% for x in xs if x != 2 %}{{ x }}/{{ loop.length }}{{ ',' if not loop.last "
                   "}}{% endfor %}",
                   "3/2,1/2");
    assert_renders("{% for k, v in d.items() %}{{ k }}={{ v }};{% endfor %}{% for a, (b, c) in "
                   "[(1, 'xy')] %}{{ c }}{% endfor %}",
                   "b=1;A=[True, None];c=x;y");
    assert_renders("{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x == 3 %}{% break "
                   "%}{% endif %}{{ x }}{% endfor %}",
                   "02");
    assert_renders(
        "{% for x in [] %}a{% else %}b{% endfor %}{% for x in xs %}{% else %}c{% endfor %}", "b");
    assert_renders("{% for x in 'ab' %}{% for y in 'c' %}{{ loop.index }}{% endfor %}{{ loop.index "
                   "}}{% endfor %}",
                   "1112");
    assert_renders("{% set ns = namespace(done=false) %}{% for x in xs if not ns.done %}{{ x }}{% "
                   "set ns.done = x == 1 %}{% endfor %}",
                   "31");
}

static void variables_are_scoped_as_in_jinja(void **state)
{
    (void)state;
    assert_renders(
        "{% set a = 0 %}{% for x in xs %}{% set a = a + x %}{{ a }}{% endfor %}{{ a }}[{{ x }}]",
        "3120[]");
    assert_renders("{% for x in xs %}[{{ a }}]{% set a = x %}{% endfor %}", "[][][]");
    assert_renders(
        "{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}{% set n = n + 1 %}{{ n }}",
        "128");
    assert_renders("{% set ns = namespace(t='') %}{% for x in xs %}{% for y in 'ab' %}{% set ns.t "
                   "= y ~ x ~ ns.t %}{% endfor %}{% endfor %}{{ ns.t }}",
                   "b2a2b1a1b3a3");
    assert_renders("{% set ns = namespace() %}{% for x in xs %}{% if loop.first %}{% set ns.a = x "
                   "%}{% endif %}{{ x ~ 'filler' }}{% endfor %}{{ ns.a }}",
                   "3filler1filler2filler3");
    assert_renders("{% set a | upper %}x{{ n }}{% set b = 1 %}{% endset %}{{ a }}[{{ b }}]",
                   "X7[]");
    assert_renders("{% filter trim | replace('a', 'b') %} a {% endfilter %}{% generation %}c{% "
                   "endgeneration %}",
                   "bc");
}

static void macros_take_arguments_and_see_where_they_were_defined(void **state)
{
    (void)state;
    assert_renders("{% macro m(a, b=a + 1, c=3) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1) }} {{ "
                   "m(1, c=5) | length }}",
                   "123 3");
    assert_renders("{% macro m(n) %}[{{ n }}{{ x }}{{ late }}]{% endmacro %}{% set late = 1 %}{% "
                   "for x in 'a' %}{{ m() }}{% endfor %}",
                   "[1]");
    assert_renders("{% macro m(i) %}{% for j in range(i) %}{{ i ~ j }}{{ m(i - 1) }}{% endfor %}{% "
                   "endmacro %}{{ m(3) }}",
                   "302010211031201021103220102110");
    assert_renders("{% for x in xs %}{% macro m() %}{{ x }}{% endmacro %}{{ m() }}{% endfor %}",
                   "312");
}

static void rendering_fails_where_python_raises(void **state)
{
    (void)state;
    assert_fails("{{ missing.x }}", "'missing' is undefined");
    assert_fails("\n{{ 'a' + d.z }}", "line 2: 'z' is undefined");
    assert_fails("{{ 'a' + null }}", "cannot add values of types str and NoneType");
    assert_fails("{{ 1 < 'a' }}", "cannot order");
    assert_fails("{{ 1 in s }}", "cannot search a string");
    assert_fails("{% for x in null %}{% endfor %}", "cannot iterate over a value of type NoneType");
    assert_fails("{{ null | length }}", "length");
    assert_fails("{{ xs | select | length }}", "generator");
    assert_fails("{{ null[1:] }}", "cannot slice");
    assert_fails("{{ xs[::0] }}", "cannot be zero");
    assert_fails("{{ 1 % 0 }}", "division by zero");
    assert_fails("{{ missing | tojson }}", "'missing' is undefined");
    assert_fails("{{ d.items() | tojson }}", "JSON");
    assert_fails("{{ s | items | list }}", "items");
    assert_fails("{{ n.strip() }}", "'strip' is undefined");
    assert_fails("{{ s.split('') }}", "empty");
    assert_fails("{% set a, b = xs %}", "too many values");
    assert_fails("{% set d.a = 1 %}", "cannot set an attribute");
    assert_fails("{{ namespace(_a=1) }}", "underscore");
    assert_fails("{{ s | trim(colour=1) }}", "'colour'");
    assert_fails("{{ s.replace('a') }}", "'new'");
    assert_fails("{% macro m() %}{% endmacro %}{{ m(1) }}", "the macro 'm'");
    assert_fails("{{ range(100001) | length }}", "100000");
    assert_fails("{{ xs.append(1) }}", "'append'");
    assert_fails("{{ d.pop('b') }}", "'pop'");
    assert_fails("{% if true %}{{ s | from_json }}{% endif %}", "'from_json'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(white_space_goes_as_trim_blocks_and_lstrip_blocks_say),
        cmocka_unit_test(literals_read_as_in_python),
        cmocka_unit_test(values_print_as_in_python),
        cmocka_unit_test(operators_follow_python_and_jinja_precedence),
        cmocka_unit_test(undefined_is_empty_until_it_is_looked_into),
        cmocka_unit_test(loops_have_their_variable_and_controls),
        cmocka_unit_test(variables_are_scoped_as_in_jinja),
        cmocka_unit_test(macros_take_arguments_and_see_where_they_were_defined),
        cmocka_unit_test(rendering_fails_where_python_raises),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
