/* Masks against a plain check of each token, and what a matcher does with hard grammars. */
#include "model/grammar/lexicon.h"
#include "model/grammar/stepper.h"
#include "tests/model/grammar/grammar_rig.h"

enum { WALKS = 4, WALK_TOKENS = 40 };

static const char *const schemas[] = {
    "{}",
    "{'type': 'array', 'minItems': 9, 'items': {'type': 'string', 'pattern': '^[^@]*$',"
    " 'maxLength': 14}}",
    "{'type': 'array', 'minItems': 9, 'items': {'type': 'string', 'pattern': 'ab$',"
    " 'minLength': 3, 'maxLength': 20}}",
    "{'type': 'string', 'pattern': '[a-m].{7}$', 'minLength': 200}", /* overflows the states */
    "{'type': 'string', 'pattern': '^[^@ ]+@[^@]+ ab$', 'minLength': 9, 'maxLength': 70}",
    "{'type': 'array', 'minItems': 9, 'items': {'anyOf': [{'const': 'a'}, {'const': 'a, '},"
    " {'const': ''}, {'const': '中\\n'}, {'const': 9}]}}",
    "{'type': 'array', 'items': {'type': 'string', 'minLength': 3, 'maxLength': 7}, 'minItems': 9}",
    "{'type': 'string', 'minLength': 50, 'maxLength': 230}",
    "{'type': 'string', 'pattern': '^[a-z]{2,45}-[^@]*中$', 'maxLength': 60}",
    "{'type': 'string', 'pattern': '^(\\\\S+ ){3}.{4}$'}",
    "{'type': 'string', 'pattern': '^[à-ÿ😀-😎\\\\n]{20}$'}",
    "{'type': 'array', 'minItems': 9, 'items': {'anyOf': [{'type': 'string', 'maxLength': 2},"
    " {'type': 'string', 'format': 'email'}, {'enum': ['name', 'ab中', 25]}]}}",
    "{'type': 'array', 'minItems': 9, 'items': {'type': 'number', 'minimum': -1.5, 'maximum': "
    "250}}",
    "{'type': 'object', 'properties': {'a': {'$ref': '#'}, 'ab': {'type': 'null'}, 'name': false},"
    " 'additionalProperties': {'type': 'integer', 'multipleOf': 25}, 'minProperties': 2,"
    " 'maxProperties': 3}",
};

/* Tries every token on its own, with no tries, slices or caches. */
static void plain_mask(struct stepper *stepper, struct item_list position, uint32_t *mask)
{
    memset(mask, 0, RIG_MASK_WORDS * sizeof *mask);
    for (uint32_t token = 0; token < RIG_VOCAB_SIZE; token++) {
        stepper_take_token(stepper, position, token);
        if (stepper->reached.length) mask_add(mask, token);
    }
    for (uint32_t i = 0; i < position.count; i++) {
        struct edge_list edges = waiting_edges(stepper->grammar, position.items[i].node);
        for (const struct edge *edge = edges.begin; edge < edges.end; edge++)
            if (edge->kind == EDGE_END) mask_add(mask, TOKEN_END);
    }
}

static uint32_t pick_token(const uint32_t *mask, struct dice *dice)
{
    for (;;) {
        uint32_t token = dice_between(dice, 0, RIG_VOCAB_SIZE - 1);
        if (mask_has(mask, token)) return token;
    }
}

static void compare_along_a_walk(struct grammar *grammar, uint64_t seed)
{
    struct dice dice = {.seed = seed};
    struct work work = {.steps_left = INT64_MAX};
    struct stepper stepper = {.grammar = grammar, .work = &work};
    struct matcher *matcher = matcher_create(grammar);
    struct buffer position = {0};
    stepper_start(&stepper);
    for (uint32_t i = 0, token = 0; i < WALK_TOKENS && token != TOKEN_END; i++) {
        uint32_t fast[RIG_MASK_WORDS], plain[RIG_MASK_WORDS];
        position.length = 0;
        buffer_append_text(&position, buffer_text(&stepper.reached));
        plain_mask(&stepper, item_list_of(&position), plain);
        assert_int_equal(matcher_mask(matcher, fast), MASK_WRITTEN);
        assert_memory_equal(fast, plain, sizeof fast);
        token = pick_token(fast, &dice);
        matcher_advance(matcher, token);
        stepper_take_token(&stepper, item_list_of(&position), token);
    }
    buffer_free(&position);
    matcher_free(matcher);
    stepper_free(&stepper);
}

static void masks_in_json_equal_a_check_of_each_token(void **state)
{
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        struct grammar *grammar = rig_schema(*state, schemas[i]);
        for (uint64_t walk = 0; walk < WALKS; walk++)
            compare_along_a_walk(grammar, i * WALKS + walk);
        grammar_release(grammar);
    }
}

static void masks_in_prose_equal_a_check_of_each_token(void **state)
{
    const struct marker markers[] = {{text_of("a"), MARKER_HAS_NO_TOKEN},
                                     {text_of("\","), MARKER_HAS_NO_TOKEN},
                                     {text_of("</think>"), TOKEN_THINK_END}};
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        struct grammar_builder *builder = grammar_begin(((const struct rig *)*state)->lexicon);
        uint32_t closed = grammar_add_point(builder), end = grammar_add_point(builder);
        grammar_add_prose(builder, GRAMMAR_START, &(struct prose){&markers[i], "{<a", i}, closed);
        rig_add_json(builder, GRAMMAR_START, "{'type': 'object'}", end);
        rig_add_json(builder, closed, "{'maxLength': 3}", GRAMMAR_START);
        struct grammar *grammar = rig_finish(builder, end);
        for (uint64_t walk = 0; walk < WALKS; walk++)
            compare_along_a_walk(grammar, walk);
        grammar_release(grammar);
    }
}

static void feed_repeatedly(struct matcher *matcher, const char *text, int times)
{
    for (int i = 0; i < times; i++)
        assert_true(rig_feed(matcher, text));
}

static void ambiguity_does_not_multiply_with_depth(void **state)
{
    struct grammar *grammar = rig_schema(
        *state, "{'type': 'array', 'anyOf': [{'prefixItems': [{'$ref': '#'}, {'const': 1}]},"
                " {'prefixItems': [{'$ref': '#'}, {'const': 2}], 'minItems': 2}]}");
    struct matcher *matcher = matcher_create(grammar);
    feed_repeatedly(matcher, "[", 201);
    feed_repeatedly(matcher, "],1],2", 100);
    assert_true(rig_feed(matcher, "]"));
    assert_true(rig_allows(matcher, TOKEN_END));
    matcher_free(matcher);
    grammar_release(grammar);
}

static void a_reply_that_outgrows_the_caches_keeps_its_count(void **state)
{
    struct grammar *grammar = rig_schema(
        *state, "{'items': {'items': {'type': 'array'}, 'minItems': 4000, 'maxItems': 4000}}");
    struct matcher *matcher = matcher_create(grammar);
    assert_true(rig_feed(matcher, "[["));
    feed_repeatedly(matcher, "[],", 3998);
    assert_true(rig_feed(matcher, "[]"));
    assert_false(rig_allows(matcher, ']'));
    assert_true(rig_feed(matcher, ",[]"));
    assert_false(rig_allows(matcher, ','));
    assert_true(rig_feed(matcher, "]]"));
    assert_true(rig_allows(matcher, TOKEN_END));
    matcher_free(matcher);
    grammar_release(grammar);
}

static void endless_nesting_gets_stuck_before_memory_runs_out(void **state)
{
    struct grammar *grammar = rig_schema(*state, "{}");
    struct matcher *matcher = matcher_create(grammar);
    uint32_t mask[RIG_MASK_WORDS];
    for (int i = 0; i < 100000; i++)
        matcher_advance(matcher, '[');
    assert_int_equal(matcher_mask(matcher, mask), MASK_STUCK);
    matcher_free(matcher);
    grammar_release(grammar);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_in_json_equal_a_check_of_each_token),
        cmocka_unit_test(masks_in_prose_equal_a_check_of_each_token),
        cmocka_unit_test(ambiguity_does_not_multiply_with_depth),
        cmocka_unit_test(a_reply_that_outgrows_the_caches_keeps_its_count),
        cmocka_unit_test(endless_nesting_gets_stuck_before_memory_runs_out),
    };
    return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
