/* Each schema takes the documents that it should, and no others. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/model/grammar/grammar_rig.h"

/* Documents are separated by |. */
static void check_documents(struct grammar *grammar, const char *schema, const char *documents,
                            bool are_valid)
{
    char *copy = strdup(documents), *rest = copy;
    for (const char *document; (document = strsep(&rest, "|"));)
        if (rig_accepts(grammar, document) != are_valid)
            fail_msg("%s %s %s", schema, are_valid ? "refuses" : "takes", document);
    free(copy);
}

static void check(void **state, const char *schema, const char *valid, const char *invalid)
{
    struct grammar *grammar = rig_schema(*state, schema);
    check_documents(grammar, schema, valid, true);
    check_documents(grammar, schema, invalid, false);
    grammar_release(grammar);
}

static void an_empty_schema_takes_any_json(void **state)
{
    const char *valid = "null|true|false|0|-0.0|-12.5|1e-05|2.5E+20|''|[]|{}|[ ]|[1,'a',[{}]]|"
                        "{'a': {'b': [null]}, '': 1}|{\n  'a': [\n\t1,\n    2\n  ]\n}";
    const char *invalid =
        "|nul|01|1.|.5|+1|-|1e|[1,]|[,1]|{'a'}|{'a':1,}|{'\\u0000':1}|{a:1}| 1|1 |[1 2]|NaN";
    check(state, "{}", valid, invalid);
    check(state, "true", valid, invalid);
    check(state, "{'title': 'x', 'x-own': {'not': 1}, 'uniqueItems': false}", valid, invalid);
}

static void white_space_and_digit_runs_are_bounded(void **state)
{
    check(state, "{}", "[\n                                1]|0.123456789012345678|9e307",
          "[\n                                 1]|[  1]|[\n\n1]|0.1234567890123456789|1e309");
    check(state, "{'type': 'integer'}", "9223372036854775807|-9223372036854775807",
          "9223372036854775808|10000000000000000000|1.0|1e2|-0");
}

static void strings_are_valid_unicode(void **state)
{
    check(state, "{'type': 'string'}",
          "'é中😀\x7f'|'\\'\\\\\\/\\b\\f\\n\\r\\t'|'\\u0000\\u00E9\\uffff'|'\\ud83d\\uDE00'|"
          "'\xf4\x8f\xbf\xbf'|'\xe0\xa0\x80'|'\xf0\x90\x80\x80'|'\xed\x9f\xbf'",
          "'\n'|'\\x'|'\\u12'|'\\ud83d'|'\\ud83da'|'\\ude00'|'\\ud83d\\u0041'|'\\ud83d\\ud83d'|"
          "'\xe4\xb8'|'\x80'|'\xc0\x80'|'\xe0\x9f\xbf'|'\xf0\x8f\xbf\xbf'|'\xed\xa0\x80'|"
          "'\xf4\x90\x80\x80'|'\xff'");
}

static void lengths_count_code_points(void **state)
{
    check(state, "{'type': 'string', 'minLength': 2, 'maxLength': 3}",
          "'ab'|'中😀é'|'\\ud83d\\ude00\\n\\u0041'", "''|'😀'|'\\ud83d\\ude00'|'abcd'|'中中中中'");
    check(state, "{'type': 'string', 'maxLength': 9007199254740991}", "''|'abc'", "1");
    check(state, "{'type': 'string', 'pattern': '^(abc)+$', 'minLength': 4, 'maxLength': 8}",
          "'abcabc'", "'abc'|'abcabcabc'");
}

static void numbers_keep_their_bounds(void **state)
{
    check(state, "{'type': 'integer', 'minimum': -15, 'maximum': 120}", "-15|-1|0|9|99|120",
          "-16|-100|121|200|1000");
    check(state, "{'type': 'integer', 'minimum': -9007199254740991, 'maximum': 9007199254740991}",
          "9007199254740991|-9007199254740991|999999999999999",
          "9007199254740992|-9007199254740992");
    check(state, "{'type': 'integer', 'exclusiveMinimum': 9007199254740993}", "9007199254740994",
          "9007199254740993");
    check(state, "{'type': 'number', 'exclusiveMinimum': 0, 'exclusiveMaximum': 1}",
          "0.5|0.000001|0.9999999999999999", "0|0.0|-0.0|1|1.0|0.99999999999999999");
    check(state, "{'type': 'number', 'minimum': 0.1, 'maximum': 20.25}", "0.1|0.10|3|20.25|20.250",
          "0.09|0|20.251|21|1e2|1e-2");
    check(state, "{'type': 'number', 'exclusiveMinimum': 0}", "1e-07|6.02e23|5", "0|-1e-07");
    check(state, "{'type': 'number', 'maximum': -2.5}", "-2.5|-3|-1000.1", "-2.4|-2|0|3");
    check(state, "{'type': 'integer', 'minimum': 3, 'exclusiveMinimum': true}", "4", "3");
}

static void an_exponent_is_judged_with_its_mantissa(void **state)
{
    check(state, "{'type': 'number', 'minimum': 0, 'maximum': 1}",
          "5e-05|9.9E-1|1e0|1.0e+00|2e-300", "5|5e0|1.1e0|1e1|-1e-5|5e-|5e-0005");
    check(state, "{'type': 'number', 'minimum': 2.5e-6, 'maximum': 1e-2}",
          "3e-4|2.5e-6|1e-5|1e-2|0.0000025", "2.49e-6|2e-6|9e-7|1.01e-2|3e4|0.0000024");
    check(state, "{'type': 'number', 'minimum': 1000}", "2e6|1e3|1000", "2|9.99e2|2e-6|-2e6");
    check(state, "{'type': 'number', 'minimum': -450, 'maximum': -320}", "-3.2e2|-4.5e2",
          "-3.1e2|-4.51e2|4e2|-4e1");
    check(state, "{'anyOf': [{'type': 'number', 'minimum': 1e20}, {'type': 'null'}]}",
          "1e20|3e+25|null", "9e19|1");
    check(state, "{'type': 'number', 'exclusiveMinimum': 1e20}", "1.1e20", "1e20");
    check(state, "{'type': 'number', 'minimum': 9007199254740993}", "9.007199254740994e15",
          "9.007199254740993e15");
}

static void numbers_keep_their_step(void **state)
{
    check(state, "{'type': 'integer', 'multipleOf': 7}", "0|-7|1001", "1|1000");
    check(state, "{'type': 'integer', 'multipleOf': 1024}", "-1024|1048576", "1000|512");
    check(state, "{'type': 'integer', 'multipleOf': 3600}", "0|86400", "1800");
    check(state, "{'type': 'number', 'multipleOf': 0.25}", "0.25|-1.5|3|3.0|2.750",
          "0.2|0.251|1e0");
    check(state, "{'type': 'integer', 'multipleOf': 1.5}", "3|6", "1|2|1.5");
    check(state, "{'type': 'integer', 'allOf': [{'multipleOf': 4}, {'multipleOf': 6}]}", "12",
          "4|6");
}

static void patterns_search_unless_anchored(void **state)
{
    check(state, "{'type': 'string', 'pattern': 'b+c'}", "'bc'|'abbcd'|'\\nbc\\n'", "'b'|'cb'|''");
    check(state, "{'type': 'string', 'pattern': '^a|b$'}", "'ax'|'xb'", "'xa'|'bx'|'b\\n'");
    check(state, "{'type': 'string', 'pattern': '^(?:[a-c-]{2,3}?|(?<n>\\\\x41\\\\u00e9))x{$'}",
          "'a-x{'|'abcx{'|'Aéx{'|'\\u0041\\u00e9x{'", "'ax{'|'abcax{'|'adx{'");
    check(state, "{'type': 'string', 'pattern': '^[\\'\\\\\\\\😀]+$'}",
          "'\\'\\\\'|'😀'|'\\ud83d\\ude00'", "'😁'|'\\ud83d\\ude01'");
    check(state, "{'type': 'string', 'pattern': '^(a*)*$'}", "''|'aaa'", "'b'");
}

static void patterns_take_only_what_python_and_ecmascript_both_do(void **state)
{
    check(state, "{'type': 'string', 'pattern': '^\\\\d\\\\w\\\\s$'}", "'1_ '",
          "'٣a '|'1é '|'1a\\u001c'|'1a\\ufeff'");
    check(state, "{'type': 'string', 'pattern': '^\\\\D[^\\\\w]\\\\S.$'}", "'中-é中'",
          "'٣-aa'|'aéaa'|'a-\\u0085a'|'a-\\ufeffa'|'a-a\\r'|'a-a\\u2028'");
    check(state, "{'type': 'string', 'pattern': '^(?!\\\\d$)'}", "'a'|'12'", "'1'|'٣'|'1\\n'");
}

static void classes_leave_out_no_more_than_is_in_dispute(void **state)
{
    check(state, "{'type': 'string', 'pattern': '^\\\\D[^\\\\d]*$'}", "'नमस्ते'|'ไทย'|'ქართული'|'😀𐐀'",
          "'०'|'a९'|'a๐'|'a𝟿'|'a9'");
    check(state, "{'type': 'string', 'pattern': '^[\\\\w\\\\W][\\\\S\\\\s][\\\\d\\\\D][^]$'}",
          "'é\\ufeff٣\\n'", "'abc'");
    check(state, "{'type': 'string', 'pattern': '^[\\\\w][\\\\W]$'}", "'a-'", "'aa'");
    check(state, "{'type': 'string', 'pattern': '\\\\Aa\\\\z|\\\\Ab\\\\Z'}", "'a'|'b'",
          "'ab'|'ca'|'b\\n'");
}

static void zod_patterns_say_what_their_formats_mean(void **state)
{
    check(state,
          "{'type': 'string', 'format': 'starts_with', 'allOf': [{'pattern': '^a.*'}, {'pattern': "
          "'.*b$'}]}",
          "'ab'", "'a'|'b'");
    check(state, "{'type': ['string', 'null'], 'format': 'time', 'pattern': '^[0-9:]{8}$'}",
          "'10:00:00'|null", "'10:00:00Z'");
    check(state, "{'type': 'string', 'format': 'time', 'pattern': '^1'}", "'10:00:00Z'", "'1'");
}

static void sets_take_listed_values_once_and_in_order(void **state)
{
    check(state,
          "{'type': 'array', 'uniqueItems': true, 'items': {'enum': ['a', 'ab', 1, 1.0, 'a']}}",
          "[]|['ab']|['a', 1]|['a','ab',1]", "['a','a']|[1,1.0]|[1,'a']|['b']|['a',]");
    check(state,
          "{'type': 'array', 'uniqueItems': true, 'minItems': 2, 'maxItems': 2, 'items': {'type': "
          "'integer', 'anyOf': [{'const': 1}, {'enum': [2, 'x', 3]}]}}",
          "[1,2]|[1,3]|[2,3]", "[]|[3]|[1,2,3]|[1,'x']");
    check(state, "{'uniqueItems': true, 'enum': [[1, 2], [1, 1]]}", "[1, 2]", "[1, 1]");
}

static void lookaheads_hold(void **state)
{
    check(state, "{'type': 'string', 'pattern': '^(?=.*[A-Z])(?=.*\\\\d).{4,}$'}", "'a1bC'",
          "'a1bc'|'aAbc'|'A1'");
    check(state, "{'type': 'string', 'pattern': '^((?!ab).)*$'}", "'ba'|'aacb'", "'cabc'");
    check(state,
          "{'type': 'string', 'format': 'email', 'pattern': '^(?!\\\\.)(?!.*\\\\.\\\\.)"
          "([A-Za-z0-9_+\\\\-\\\\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\\\\-]*\\\\.)+"
          "[A-Za-z]{2,}$'}",
          "'a.b+c@mail.example.org'", "'.a@b.cd'|'a..b@c.de'|'a!@b.cd'|'a@b'");
}

static void check_format(void **state, const char *format, const char *valid, const char *invalid)
{
    char schema[64];
    snprintf(schema, sizeof schema, "{'type': 'string', 'format': '%s'}", format);
    check(state, schema, valid, invalid);
}

static void formats_hold(void **state)
{
    check_format(state, "date", "'2024-02-29'|'2000-02-29'|'0001-12-31'|'2023-04-30'",
                 "'2023-02-29'|'1900-02-29'|'0000-01-01'|'2023-04-31'|'2023-13-01'|'2023-1-1'");
    check_format(state, "time", "'23:59:59Z'|'00:00:00.123+05:30'", "'24:00:00Z'|'12:00:00'");
    check_format(state, "date-time", "'2024-02-29T01:02:03Z'", "'2024-02-30T01:02:03Z'");
    check_format(state, "duration", "'P1Y2M3DT4H5M6S'|'PT30M'|'P2W'", "'P'|'PT'|'P1DT'|'P1W1D'");
    check_format(state, "email", "'a.b@c-d.example'", "'a'|'a@'|'a@b..c'|'a b@c.de'");
    check_format(state, "hostname", "'localhost'|'a-1.example.com'", "''|'-a'|'a-'|'a..b'|'a_b'");
    check(
        state,
        "{'format': 'hostname', 'pattern': '^(?=.{1,253}\\\\.?$)[a-z]{1,63}(\\\\.[a-z]{1,63})*$'}",
        "'a.b'", "'1.b'|'a..b'");
    check_format(state, "ipv4", "'0.10.199.255'", "'256.1.1.1'|'01.1.1.1'|'1.1.1'");
    check_format(state, "ipv6", "'::'|'::1'|'fe80::'|'2001:db8::8:1'|'1:2:3:4:5:6:7:8'",
                 "':::'|'1::2::3'|'1:2:3:4:5:6:7'|'1:2:3:4::5:6:7:8'|'12345::'");
    check_format(state, "uri", "'https://u@example.com:80/a/%20?q=1#f'|'mailto:a@b.c'|'file:///a'",
                 "'example.com'|'http://a b'|'http://a/%2'|'http://a:b'");
    check_format(state, "uri-reference", "'../a?b'|'a:b'|''", "'a b'|'1:b'");
    check_format(state, "uuid", "'123e4567-e89b-12d3-A456-426614174000'", "'123e4567'");
    check(state, "{'type': 'string', 'format': 'starts_with', 'pattern': '^a.*'}", "'ab'", "'b'");
    check_format(state, "password", "''|'a b'", "1");
    check(state, "{'type': 'integer', 'format': 'int32'}", "2147483647|-2147483648",
          "2147483648|-2147483649|'1'");
    check_format(state, "uuid7", "'123e4567-e89b-72d3-a456-426614174000'",
                 "'123e4567-e89b-42d3-a456-426614174000'");
    check_format(state, "base64", "''|'YQ=='|'YWI='|'YWJj'", "'YQ'|'Y==='|'YW-j'");
    check_format(state, "ipvanyaddress", "'1.2.3.4'|'::1'", "'1.2.3'");
    check_format(state, "ipvanyinterface", "'1.2.3.4/32'|'::1/128'", "'1.2.3.4/33'|'::1'");
}

static void constants_are_filtered_by_their_siblings(void **state)
{
    check(state, "{'enum': ['a', 'ab', 'é\\n', 1, 12, 0.1, null, [1, {'a': true}]]}",
          "'a'|'ab'|'é\\n'|1|12|0.1|null|[1, {'a': true}]", "'b'|'abc'|2|123|[1]");
    check(state, "{'type': 'string', 'maxLength': 1, 'enum': ['a', 'ab', 1]}", "'a'", "'ab'|1");
    check(state, "{'enum': [1, 2, 3, 4], 'minimum': 2, 'multipleOf': 2}", "2|4", "1|3");
    check(state, "{'allOf': [{'enum': [1, 2]}, {'enum': [2.0, 3]}]}", "2", "1|3");
    check(state,
          "{'enum': [{'a': 1}, {'a': 'x'}, {}], 'required': ['a'],"
          " 'properties': {'a': {'type': 'integer'}}}",
          "{'a': 1}", "{'a': 'x'}|{}");
    check(state, "{'const': 0.30000000000000004}", "0.30000000000000004", "0.3");
}

static void properties_come_once_and_in_order(void **state)
{
    check(state,
          "{'type': 'object', 'properties': {'b': {'type': 'integer'}, 'a\\'': {'type': 'null'},"
          " 'c': {}, 'never': false}, 'required': ['a\\'']}",
          "{'a\\'':null}|{'b': 1, 'a\\'': null, 'c': []}",
          "{}|{'b':1}|{'a\\'':null,'b':1}|{'a\\'':null,'a\\'':null}|{'a\\'':null,'never':1}|"
          "{'a\\'':null,'d':1}|{'a\\'':null,}");
    check(state, "{'type': 'object', 'additionalProperties': false}", "{}|{ }", "{'a':1}");
}

static void other_properties_cannot_take_a_declared_name(void **state)
{
    check(state,
          "{'type': 'object', 'properties': {'id': {'type': 'integer'}}, 'required': ['r'],"
          " 'additionalProperties': {'type': 'string'}}",
          "{'r':''}|{'id':1,'r':'','i':'','idx':'','':''}",
          "{'r':1}|{'r':'','id':''}|{'r':'','\\u0069d':''}|{'r':'','r':''}|{'r':'','x':1}");
    check(state, "{'type': 'object', 'propertyNames': {'pattern': '^[a-z]+$', 'maxLength': 2}}",
          "{'ab':1,'c':2}", "{'abc':1}|{'A':1}");
    check(state, "{'type': 'object', 'propertyNames': {'enum': ['x', 'y']}}", "{'x':1,'y':2}|{}",
          "{'z':1}|{'x':1,'x':1}");
    check(state, "{'type': 'object', 'patternProperties': {'^x': {'type': 'null'}}}", "{'x1':null}",
          "{'x1':1}");
}

static void containers_keep_their_counts(void **state)
{
    check(state, "{'type': 'array', 'items': {'type': 'null'}, 'minItems': 2, 'maxItems': 3}",
          "[null,null]|[null, null, null]", "[]|[null]|[null,null,null,null]|[1,1]");
    check(state, "{'type': 'array', 'maxItems': 0}", "[]", "[1]");
    check(state, "{'type': 'array', 'prefixItems': [{'const': 1}, {'const': 2}], 'items': false}",
          "[]|[1]|[1,2]", "[2]|[1,2,3]");
    check(state, "{'type': 'array', 'items': [{'const': 1}], 'additionalItems': {'const': 2}}",
          "[1]|[1,2,2]", "[1,1]|[2]");
    check(state,
          "{'type': 'object', 'properties': {'a': {}, 'b': {}, 'c': {}}, 'required': ['c'],"
          " 'minProperties': 2, 'maxProperties': 2}",
          "{'a':1,'c':1}|{'b':1,'c':1}", "{'c':1}|{'a':1,'b':1}|{'a':1,'b':1,'c':1}");
    check(state, "{'type': 'object', 'minProperties': 1, 'maxProperties': 2}",
          "{'a':1}|{'a':1,'b':1}", "{}|{'a':1,'b':1,'c':1}");
}

static void schemas_combine(void **state)
{
    check(state, "{'type': ['integer', 'null']}", "1|null", "1.5|''");
    check(state, "{'type': 'string', 'enum': ['a'], 'nullable': true}", "'a'|null", "'b'");
    check(state, "{'anyOf': [{'not': {}}, {'maxLength': 1}, {'minLength': 3}], 'type': 'string'}",
          "'a'|'abc'", "'ab'|1");
    check(state,
          "{'$ref': '#/definitions/a~1b%20', 'properties': {'y': {}, 'x': {'maximum': 5}},"
          " 'definitions': {'a/b ': {'type': 'object', 'properties': {'x': {'type': 'integer'}},"
          " 'required': ['x']}}}",
          "{'x':5}|{'x':1,'y':1}", "{'x':6}|{'x':0.5}|{'y':1}");
    check(state,
          "{'type': 'object', 'allOf': [{'properties': {'a': {}}, 'additionalProperties': false},"
          " {'properties': {'b': {}}}]}",
          "{'a':1}", "{'b':1}");
}

static void references_may_recur(void **state)
{
    check(state, "{'type': 'array', 'items': {'$ref': '#'}, 'maxItems': 2}", "[[[],[[]]],[]]",
          "[[1]]|[[[],[],[]]]");
    check(state,
          "{'type': 'object', 'properties': {'ok': {}, 'endless': {'$ref': '#/$defs/e'}},"
          " '$defs': {'e': {'type': 'array', 'minItems': 1, 'items': {'$ref': '#/$defs/e'}}}}",
          "{'ok':1}", "{'endless':[[]]}");
}

static void one_of_is_taken_where_its_schemas_exclude_each_other(void **state)
{
    check(state, "{'oneOf': [{'type': 'string'}, {'const': 1}, {'type': 'number', 'minimum': 2}]}",
          "''|1|2.5", "0|null");
    check(state,
          "{'type': 'object', 'discriminator': {'propertyName': 'kind'}, 'oneOf': ["
          "{'properties': {'kind': {'const': 'leaf'}}},"
          "{'properties': {'kind': {'const': 'pair'}, 'left': {'$ref': '#'}}}]}",
          "{'kind':'leaf'}|{'kind':'pair','left':{'kind':'leaf'}}", "{}|{'kind':'leaf','left':{}}");
}

static void check_refusal(void **state, const char *schema, const char *part)
{
    struct error error;
    if (rig_try_schema(*state, schema, &error)) fail_msg("%.200s is not refused", schema);
    assert_error_names(&error, part);
}

static void what_is_not_enforced_is_refused_by_name_and_place(void **state)
{
    check_refusal(state, "{'properties': {'tags': {'anyOf': [{}, {'uniqueItems': true}]}}}",
                  "from an enum of up to 256 values (at #/properties/tags/anyOf/1)");
    check_refusal(state, "{'not': {'type': 'null'}}", "not is not supported (at #)");
    check_refusal(state, "{'items': {'if': {}, 'then': {}}}", "if is not supported (at #/items)");
    check_refusal(state, "{'format': 'colour'}", "format \"colour\"");
    check_refusal(state, "{'format': 'ulid'}", "format \"ulid\"");
    check_refusal(state, "{'items': {'format': 'uuid', 'pattern': '^x'}}",
                  "in common (at #/items)");
    check_refusal(state, "{'pattern': '[^]a]'}", "must be escaped");
    check_refusal(state, "{'multipleOf': 0.01}", "multipleOf 0.01");
    check_refusal(state, "{'type': ['integer', 'null'], 'minimum': 1e20}", "minimum leaves only");
    check_refusal(state, "{'minProperties': 2}", "minProperties");
    check_refusal(state, "{'properties': {'a': {}}, 'patternProperties': {'a': {}}}",
                  "patternProperties");
    check_refusal(state, "{'oneOf': [{'type': 'integer'}, {'type': 'number'}]}", "schemas 0 and 1");
    check_refusal(state,
                  "{'type': 'object', 'oneOf': [{'properties': {'k': {'const': 1}}},"
                  " {'properties': {'k': {'const': 2}}}]}",
                  "oneOf");
    check_refusal(state, "{'$ref': 'other.json'}", "$ref \"other.json\" is not supported");
    check_refusal(state, "{'items': {'$id': 'inner', 'items': {'$ref': '#'}}}", "$id");
    check_refusal(state, "{'pattern': '(a)\\\\1'}", "backreferences");
    check_refusal(state, "{'pattern': '(?<=a)b'}", "lookbehind");
    check_refusal(state, "{'pattern': '\\\\p{L}'}", "\\p");
    check_refusal(state, "{'pattern': '(?i)a'}", "flags");
}

static void faulty_schemas_are_refused(void **state)
{
    check_refusal(state, "[]", "must be an object");
    check_refusal(state, "{'type': 'text'}", "type must be");
    check_refusal(state, "{'maxLength': -1}", "maxLength must be a count");
    check_refusal(state, "{'properties': {'a': 'string'}}", "properties must be");
    check_refusal(state, "{'$ref': '#/$defs/gone'}", "points to no schema");
    check_refusal(state, "{'anyOf': [{'$ref': '#'}, {'type': 'null'}]}", "leads back");
    check_refusal(state, "{'pattern': '(a'}", "not closed");
    check_refusal(state, "{'pattern': '[a'}", "ends too early");
    check_refusal(state, "{'pattern': 'a**'}", "repeats nothing");
    check_refusal(state, "false", "allows no value");
    check_refusal(state, "{'type': 'integer', 'minimum': 0.2, 'maximum': 0.8}", "allows no value");
    check_refusal(state, "{'type': 'string', 'format': 'uuid', 'maxLength': 9}", "allows no value");
    check_refusal(state,
                  "{'type': 'object', 'properties': {'a': {'$ref': '#'}}, 'required': ['a']}",
                  "allows no value");
}

static void schemas_that_blow_up_are_refused(void **state)
{
    check_refusal(state, "{'pattern': 'a.{30}$'}", "too");
    check_refusal(state, "{'pattern': '((a{1000}){1000}){1000}'}", "too large");
    check_refusal(state, "{'minLength': 2000000000}", "too large");
    check_refusal(state, "{'items': {'pattern': '((a{1000}){1000}){1000}'}}",
                  "in pattern (at #/items)");
    struct buffer schema = {0};
    buffer_printf(&schema, "{'allOf': [{}");
    for (int i = 0; i < 40; i++)
        buffer_printf(&schema, ", {'anyOf': [{'minimum': %d}, {'maximum': %d}]}", i, i);
    buffer_printf(&schema, "]}");
    check_refusal(state, schema.data, "alternatives");
    buffer_free(&schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_schema_takes_any_json),
        cmocka_unit_test(white_space_and_digit_runs_are_bounded),
        cmocka_unit_test(strings_are_valid_unicode),
        cmocka_unit_test(lengths_count_code_points),
        cmocka_unit_test(numbers_keep_their_bounds),
        cmocka_unit_test(an_exponent_is_judged_with_its_mantissa),
        cmocka_unit_test(numbers_keep_their_step),
        cmocka_unit_test(patterns_search_unless_anchored),
        cmocka_unit_test(patterns_take_only_what_python_and_ecmascript_both_do),
        cmocka_unit_test(classes_leave_out_no_more_than_is_in_dispute),
        cmocka_unit_test(zod_patterns_say_what_their_formats_mean),
        cmocka_unit_test(sets_take_listed_values_once_and_in_order),
        cmocka_unit_test(lookaheads_hold),
        cmocka_unit_test(formats_hold),
        cmocka_unit_test(constants_are_filtered_by_their_siblings),
        cmocka_unit_test(properties_come_once_and_in_order),
        cmocka_unit_test(other_properties_cannot_take_a_declared_name),
        cmocka_unit_test(containers_keep_their_counts),
        cmocka_unit_test(schemas_combine),
        cmocka_unit_test(references_may_recur),
        cmocka_unit_test(one_of_is_taken_where_its_schemas_exclude_each_other),
        cmocka_unit_test(what_is_not_enforced_is_refused_by_name_and_place),
        cmocka_unit_test(faulty_schemas_are_refused),
        cmocka_unit_test(schemas_that_blow_up_are_refused),
    };
    return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
