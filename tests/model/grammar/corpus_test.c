/* The schemas of schemas.json: as Pydantic and Zod emit them, and with each family of keywords. */
#include "model/grammar/graph.h"
#include "tests/model/grammar/grammar_rig.h"

static json_t *load_cases(void)
{
    json_t *cases = json_load_file("tests/model/grammar/schemas.json", 0, NULL);
    assert_true(json_object_size(cases) > 0);
    return cases;
}

/* NULL if that many steps are not enough. */
static struct grammar *compile(const struct rig *rig, const json_t *item, int64_t steps)
{
    struct error error;
    struct grammar_builder *builder = grammar_begin(rig->lexicon);
    builder->work.steps_left = steps;
    uint32_t end = grammar_add_point(builder);
    grammar_allow_end(builder, end);
    const json_t *schema = json_object_get(item, "schema");
    if (grammar_add_json(builder, GRAMMAR_START, schema, false, end, &error))
        return grammar_finish(builder, &error);
    assert_error_names(&error, "too large");
    grammar_abandon(builder);
    return NULL;
}

static void examples_are_taken_however_they_are_printed(void **state)
{
    const size_t styles[] = {0, JSON_COMPACT, JSON_INDENT(4), JSON_ENSURE_ASCII};
    json_t *cases = load_cases(), *item;
    const char *name;
    json_object_foreach(cases, name, item)
    {
        struct grammar *grammar = compile(*state, item, INT32_MAX);
        for (size_t i = 0; i < COUNT_OF(styles); i++) {
            char *text =
                json_dumps(json_object_get(item, "example"), styles[i] | JSON_REAL_PRECISION(15));
            if (!rig_accepts(grammar, text)) fail_msg("%s refuses %s", name, text);
            free(text);
        }
        grammar_release(grammar);
    }
    json_decref(cases);
}

static void compiling_can_be_cut_off_at_any_point(void **state)
{
    json_t *cases = load_cases(), *item;
    const char *name;
    json_object_foreach(cases, name, item)
    {
        struct grammar *grammar = NULL;
        for (int64_t steps = 0; !grammar; steps += 1 + steps / 16)
            grammar = compile(*state, item, steps);
        char *text = json_dumps(json_object_get(item, "example"), JSON_REAL_PRECISION(15));
        if (!rig_accepts(grammar, text)) fail_msg("%s refuses %s", name, text);
        free(text);
        grammar_release(grammar);
    }
    json_decref(cases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(examples_are_taken_however_they_are_printed),
        cmocka_unit_test(compiling_can_be_cut_off_at_any_point),
    };
    return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
