/* Each expected text is what Jinja 3.1.6 gives, set up by transformers. */
#include "tests/model/chat/jinja/rendering.h"

static void strings_are_counted_in_characters(void **state)
{
    (void)state;
    assert_renders(
        "{{ s | length }} {{ s[1] }} {{ s[-4] }} {{ s[1:4] }} {{ s[-4:-1] }} {{ s[4:2] }}.",
        "11 é ö éll örl .");
    assert_renders("{{ s[::-1] }} {{ s[1::3] }} {{ s[:99] }} {{ s | first }} {{ 'aé' | last }}",
                   "dlröw olléh éoöd héllo wörld h é");
    assert_renders("{{ s.find('w') }} {{ s.rfind('l') }} {{ s.find('l', 4) }} {{ s.find('z') }} {{ "
                   "s.index('r') }}",
                   "6 9 9 -1 8");
    assert_renders("{% for c in 'é😀' %}[{{ c }}]{% endfor %}", "[é][😀]");
    assert_renders("{{ nul | length }} {{ nul.split('\\0') }} {{ nul | tojson }} {{ nul == 'a' }}",
                   "3 ['a', 'b'] \"a\\u0000b\" False");
}

static void string_methods_and_filters_match_python(void **state)
{
    (void)state;
    assert_renders("[{{ '\\u3000\\x1c a\\u200b\\u0085' | trim | length }}][{{ ' a '.lstrip() "
                   "}}][{{ ' a '.rstrip() }}]",
                   "[2][a ][ a]");
    assert_renders("{{ 'éaxéa'.strip('aé') }} {{ 'xax' | trim('x') }} {{ 'è'.strip('é') }}",
                   "x a è");
    assert_renders("{{ ' a\\u2003b  c '.split() }} {{ ' a b c '.split(none, 1) }} {{ ''.split() }}",
                   "['a', 'b', 'c'] ['a', 'b c '] []");
    assert_renders("{{ 'a,,b,'.split(',') }} {{ 'a,b,c'.split(',', 1) }} {{ ''.split(',') }}",
                   "['a', '', 'b', ''] ['a', 'b,c'] ['']");
    assert_renders("{{ 'a,b,c'.rsplit(',', 1) }} {{ ' a b c '.rsplit(maxsplit=1) }}",
                   "['a,b', 'c'] [' a b', 'c']");
    assert_renders("{{ 'a\\r\\nb\\n\\nc\\u2028'.splitlines() }} {{ 'a\\nb'.splitlines(true) }}",
                   "['a', 'b', '', 'c'] ['a\\n', 'b']");
    assert_renders(
        "{{ s.startswith('hé') }} {{ s.endswith(('x', 'ld')) }} {{ s.startswith('l', 2) }}",
        "True True True");
    assert_renders("{{ s.removeprefix('hé') }} {{ s.removesuffix('x') }} {{ s.count('l') }} {{ "
                   "'-'.join('ab') }}",
                   "llo wörld héllo wörld 3 a-b");
    assert_renders(
        "{{ s.replace('l', 'LL') }} {{ s | replace('l', 1, 2) }} {{ 'aé'.replace('', '-') }}",
        "héLLLLo wörLLd hé11o wörld -a-é-");
    assert_renders(
        "{{ s | upper }} {{ 'ÀB ΟΔΟΣ' | lower }} {{ 'straße'.upper() }} {{ 'éA B' | capitalize }}",
        "HÉLLO WÖRLD àb οδος STRASSE Éa b");
    assert_renders("{{ \"it's a-b\" | title }} {{ \"it's a-b\".title() }}", "It's A-B It'S A-B");
    assert_renders("{{ 'a\\n\\nb\\n' | indent(2) }}|{{ 'a\\n\\nb' | indent('>', true, true) }}",
                   "a\n\n  b\n|>a\n>\n>b");
}

static void numbers_are_read_as_python_reads_them(void **state)
{
    (void)state;
    assert_renders("{{ ' -1_2 ' | int }} {{ '2.9' | int }} {{ 'x' | int(5) }} {{ null | int }} {{ "
                   "-2.9 | int }}",
                   "-12 2 5 0 -2");
    assert_renders("{{ '0x10' | int }} {{ 'inf' | int }} {{ '1e20' | int }} {{ "
                   "'-012345678901234567890123' | int }}",
                   "0 0 100000000000000000000 -12345678901234567890123");
    assert_renders("{{ '1e3' | float }} {{ 'x' | float }} {{ n | float }} {{ '-Infinity' | float "
                   "}} {{ nul | float }}",
                   "1000.0 0.0 7.0 -inf 0.0");
}

static void lists_and_dicts_match_python(void **state)
{
    (void)state;
    assert_renders(
        "{{ xs[1:] }} {{ xs[::-1] }} {{ xs[::-1][1:] }} {{ xs[::-1][::-1][:2] }} {{ xs[-9:9:2] }}",
        "[1, 2] [2, 1, 3] [1, 3] [3, 1] [3, 2]");
    assert_renders("{{ xs[::-1] + xs }} {{ xs[-1] }} {{ xs.index(2) }} {{ xs.count(9) }}",
                   "[2, 1, 3, 3, 1, 2] 2 2 0");
    assert_renders("{{ range(3) | list }} {{ range(5, 0, -2) | list }} {{ range(9)[2::3] | list }}",
                   "[0, 1, 2] [5, 3, 1] [2, 5, 8]");
    assert_renders("{{ xs | first }} {{ xs | last }} {{ xs | reverse | list }} {{ [] | first }} {{ "
                   "d | list }}",
                   "3 2 [2, 1, 3]  ['b', 'A', 'c']");
    assert_renders("{{ xs | min }} {{ ['a', 'B'] | max }} {{ xs | sum }} {{ ['a', 'A', 'b'] | "
                   "unique | list }}",
                   "1 B 6 ['a', 'b']");
    assert_renders("{{ xs | join }} {{ people | join(', ', attribute='name') }}", "312 bo, Cy, al");
    assert_renders("{{ xs | sort(reverse=true) }} {{ people | sort(attribute='name') | "
                   "map(attribute='name') | list }}",
                   "[3, 2, 1] ['al', 'bo', 'Cy']");
    assert_renders("{{ ['b', 'A', 'a', 'B'] | sort }} {{ ['b', 'A', 'a', 'B'] | sort(true) }}",
                   "['A', 'a', 'b', 'B'] ['b', 'B', 'A', 'a']");
    assert_renders("{{ d | dictsort }} {{ {'a': 2, 'b': 1} | dictsort(by='value') }}",
                   "[('A', [True, None]), ('b', 1), ('c', 'x')] [('b', 1), ('a', 2)]");
    assert_renders(
        "{{ people | map(attribute='age', default=0) | list }} {{ xs | map('string') | list }}",
        "[30, 0, 4] ['3', '1', '2']");
    assert_renders("{{ xs | select('odd') | list }} {{ xs | reject('>', 1) | list }} {{ [0, 1] | "
                   "select | list }}",
                   "[3, 1] [1] [1]");
    assert_renders(
        "{{ people | selectattr('age', 'defined') | rejectattr('name', 'in', ['bo']) | list }}",
        "[{'name': 'al', 'age': 4}]");
    assert_renders("{{ 'always true' if [] | select }} {{ null | map('upper') | list }}",
                   "always true []");
    assert_renders("{{ d.get('b') }} {{ d.get('z') }} {{ d.get('z', 0) }} {{ d.values() | list }}",
                   "1 None 0 [1, [True, None], 'x']");
    assert_renders("{{ dict([('a', 1)], b=2) }} {{ dict({'a': 1}, a=2) }}",
                   "{'a': 1, 'b': 2} {'a': 2}");
    assert_renders(
        "{% set a = [1] %}{% set b = a + [2] %}{% set c = a + [3] %}{{ a }} {{ b }} {{ c }}",
        "[1] [1, 2] [1, 3]");
    assert_renders(
        "{% set a = 'a' ~ n %}{% set b = a + 'b' %}{% set c = a + 'c' %}{{ a }} {{ b }} {{ c }}",
        "a7 a7b a7c");
}

static void tests_match_jinja(void **state)
{
    (void)state;
    assert_renders("{{ s is string }} {{ s is sequence }} {{ d is sequence }} {{ d is mapping }} "
                   "{{ n is iterable }}",
                   "True True True True False");
    assert_renders("{{ true is number }} {{ true is integer }} {{ 1 is true }} {{ false is false "
                   "}} {{ 1.0 is float }}",
                   "True False False True True");
    assert_renders(
        "{{ null is not none }} {{ n is divisibleby 7 }} {{ n is even }} {{ n is equalto(7) }}",
        "False True False True");
    assert_renders(
        "{{ 0 is sameas false }} {{ false is sameas false }} {{ d.z is undefined and true }}",
        "False True True");
}

static void tojson_is_json_dumps(void **state)
{
    (void)state;
    assert_renders("{{ d | tojson }} {{ (1.0, 1e22) | tojson }}",
                   "{\"b\": 1, \"A\": [true, null], \"c\": \"x\"} [1.0, 1e+22]");
    assert_renders("{{ \"a<b & c's é/ü \\\"\\\\\\n\\b\\x1f\\x7f\" | tojson }}",
                   "\"a<b & c's é/ü \\\"\\\\\\n\\b\\u001f\177\"");
    assert_renders("{{ 'é😀\\x7f' | tojson(ensure_ascii=true) }}",
                   "\"\\u00e9\\ud83d\\ude00\\u007f\"");
    assert_renders("{{ {'a': [1, []], 'b': {}} | tojson(indent=2) }}",
                   "{\n  \"a\": [\n    1,\n    []\n  ],\n  \"b\": {}\n}");
    assert_renders("{{ [1] | tojson(indent=0) }}{{ [1] | tojson(indent='\\t') }}",
                   "[\n1\n][\n\t1\n]");
    assert_renders("{{ d | tojson(separators=(',', ':'), sort_keys=true) }}",
                   "{\"A\":[true,null],\"b\":1,\"c\":\"x\"}");
    assert_renders("{{ {1: 2, none: 'nan' | float, false: 0} | tojson }}",
                   "{\"1\": 2, \"null\": NaN, \"false\": 0}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_are_counted_in_characters),
        cmocka_unit_test(string_methods_and_filters_match_python),
        cmocka_unit_test(numbers_are_read_as_python_reads_them),
        cmocka_unit_test(lists_and_dicts_match_python),
        cmocka_unit_test(tests_match_jinja),
        cmocka_unit_test(tojson_is_json_dumps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
