/* Text, markers, white space and prose around the JSON of a reply. */
#include <stdio.h>

#include "tests/model/grammar/grammar_rig.h"

static struct grammar_builder *begin(void **state)
{
    return grammar_begin(((const struct rig *)*state)->lexicon);
}

/* Prose, white space, and then an integer. */
static struct grammar *prose_then_integer(void **state, struct prose prose)
{
    struct grammar_builder *builder = begin(state);
    uint32_t closed = grammar_add_point(builder), value = grammar_add_point(builder);
    uint32_t end = grammar_add_point(builder);
    grammar_add_prose(builder, GRAMMAR_START, &prose, closed);
    grammar_add_space(builder, closed, value);
    rig_add_json(builder, value, "{'type': 'integer'}", end);
    return rig_finish(builder, end);
}

static void prose_ends_at_its_token_and_not_at_its_spelling(void **state)
{
    struct marker marker = {text_of("</think>"), TOKEN_THINK_END};
    struct grammar *grammar = prose_then_integer(state, (struct prose){.until = &marker});
    struct matcher *matcher = matcher_create(grammar);
    grammar_release(grammar);
    assert_true(rig_feed(matcher, "hm \xff</think> more"));
    for (uint32_t token = 0; token < RIG_VOCAB_SIZE; token++)
        assert_int_equal(rig_allows(matcher, token), token != TOKEN_END);
    matcher_advance(matcher, TOKEN_SPECIAL);
    matcher_advance(matcher, TOKEN_THINK_END);
    assert_false(rig_allows(matcher, 'a'));
    assert_false(rig_allows(matcher, TOKEN_SPECIAL));
    assert_true(rig_feed(matcher, "\n\n7"));
    assert_true(rig_allows(matcher, TOKEN_END));
    matcher_free(matcher);
}

static void prose_ends_at_the_first_spelling_of_a_marker_with_no_token(void **state)
{
    struct marker marker = {text_of("aab"), MARKER_HAS_NO_TOKEN};
    struct grammar *grammar = prose_then_integer(state, (struct prose){.until = &marker});
    assert_true(rig_accepts(grammar, "aab1"));
    assert_true(rig_accepts(grammar, "ab aaaab 1"));
    assert_false(rig_accepts(grammar, "aab aab1"));
    assert_false(rig_accepts(grammar, "aa"));
    assert_false(rig_accepts(grammar, "aab         1"));
    grammar_release(grammar);
}

static void prose_keeps_to_its_first_character_and_may_end(void **state)
{
    struct marker marker = {text_of("{x"), MARKER_HAS_NO_TOKEN};
    const struct marker *markers[] = {NULL, &marker};
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        struct grammar *grammar = prose_then_integer(state, (struct prose){markers[i], "{ ", true});
        assert_true(rig_accepts(grammar, ""));
        assert_true(rig_accepts(grammar, "a {"));
        assert_false(rig_accepts(grammar, "{a"));
        assert_false(rig_accepts(grammar, " a"));
        assert_int_equal(rig_accepts(grammar, "{x1"), markers[i] != NULL);
        grammar_release(grammar);
    }
}

static void only_tokens_with_text_go_in_a_string(void **state)
{
    struct grammar *grammar = rig_schema(*state, "{'type': 'string'}");
    struct matcher *matcher = matcher_create(grammar);
    assert_true(rig_feed(matcher, "'"));
    assert_true(rig_allows(matcher, TOKEN_THINK_END));
    assert_false(rig_allows(matcher, TOKEN_SPECIAL));
    assert_false(rig_allows(matcher, TOKEN_END));
    assert_false(rig_allows(matcher, TOKEN_WITHOUT_BYTES));
    matcher_free(matcher);
    grammar_release(grammar);
}

static void nothing_follows_a_marker_that_is_an_end_token(void **state)
{
    struct grammar_builder *builder = begin(state);
    uint32_t middle = grammar_add_point(builder), end = grammar_add_point(builder);
    grammar_add_marker(builder, GRAMMAR_START, &(struct marker){.token = TOKEN_SPECIAL}, middle);
    grammar_add_marker(builder, middle, &(struct marker){.token = TOKEN_END}, end);
    struct grammar *grammar = rig_finish(builder, end);
    struct matcher *matcher = matcher_create(grammar);
    assert_false(rig_allows(matcher, '<'));
    assert_true(rig_allows(matcher, TOKEN_SPECIAL));
    matcher_advance(matcher, TOKEN_SPECIAL);
    assert_true(rig_allows(matcher, TOKEN_END));
    matcher_advance(matcher, TOKEN_END);
    uint32_t mask[RIG_MASK_WORDS];
    assert_int_equal(matcher_mask(matcher, mask), MASK_STUCK);
    matcher_free(matcher);
    grammar_release(grammar);
}

static void each_of_many_tools_gets_its_own_arguments(void **state)
{
    struct grammar_builder *builder = begin(state);
    uint32_t end = grammar_add_point(builder);
    for (int tool = 0; tool < 500; tool++) {
        char name[32], schema[256];
        snprintf(name, sizeof name, "tool%d=", tool);
        snprintf(schema, sizeof schema,
                 "{'type': 'object', 'required': ['n'], 'properties': {'n': {'type': 'integer',"
                 " 'maximum': %d}, 'at': {'type': 'string', 'format': 'date-time'}}}",
                 tool);
        uint32_t named = grammar_add_point(builder);
        grammar_add_text(builder, GRAMMAR_START, text_of(name), named);
        rig_add_json(builder, named, schema, end);
    }
    grammar_add_text(builder, end, text_of(""), GRAMMAR_START);
    struct grammar *grammar = rig_finish(builder, end);
    assert_true(rig_accepts(grammar, "tool4={'n':4}tool499={'n':499}"));
    assert_false(rig_accepts(grammar, "tool4={'n':5}"));
    assert_false(rig_accepts(grammar, "tool500={'n':0}"));
    grammar_release(grammar);
}

static void arguments_can_be_held_to_objects(void **state)
{
    struct error error;
    struct grammar_builder *builder = begin(state);
    uint32_t end = grammar_add_point(builder);
    json_t *string = json_pack("{ss}", "type", "string");
    assert_true(grammar_add_json(builder, GRAMMAR_START, json_true(), true, end, &error));
    struct grammar *grammar = rig_finish(builder, end);
    assert_true(rig_accepts(grammar, "{'a':[1]}"));
    assert_false(rig_accepts(grammar, "[1]"));
    grammar_release(grammar);

    builder = begin(state);
    assert_false(grammar_add_json(builder, GRAMMAR_START, string, true, GRAMMAR_START, &error));
    assert_error_names(&error, "allows no object");
    grammar_abandon(builder);
    json_decref(string);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prose_ends_at_its_token_and_not_at_its_spelling),
        cmocka_unit_test(prose_ends_at_the_first_spelling_of_a_marker_with_no_token),
        cmocka_unit_test(prose_keeps_to_its_first_character_and_may_end),
        cmocka_unit_test(only_tokens_with_text_go_in_a_string),
        cmocka_unit_test(nothing_follows_a_marker_that_is_an_end_token),
        cmocka_unit_test(each_of_many_tools_gets_its_own_arguments),
        cmocka_unit_test(arguments_can_be_held_to_objects),
    };
    return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
