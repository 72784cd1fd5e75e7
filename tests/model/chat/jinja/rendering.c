#include "tests/model/chat/jinja/rendering.h"

json_t *parse_variables(const char *json)
{
    json_t *variables = json_loads(json, JSON_ALLOW_NUL, NULL);
    assert_non_null(variables);
    return variables;
}

struct outcome render_input(const char *source, const struct jinja_input *input)
{
    struct outcome outcome = {0};
    struct jinja_template *template = jinja_compile(text_of(source), &outcome.error);
    if (!template) fail_msg("%.200s: %s", source, outcome.error.message);
    outcome.result = jinja_render(template, input, &outcome.out, &outcome.error);
    jinja_free(template);
    return outcome;
}

struct outcome render_with(const char *source, const json_t *variables)
{
    return render_input(source, &(struct jinja_input){variables, .max_bytes = SIZE_MAX});
}

void assert_wrote(struct outcome outcome, const char *expected)
{
    if (outcome.result != JINJA_OK) fail_msg("%s, not \"%s\"", outcome.error.message, expected);
    struct text text = buffer_text(&outcome.out.bytes);
    if (!text_equal(text, text_of(expected)))
        fail_msg("\"%.*s\" is not \"%s\"", (int)text.length, text.data, expected);
    marked_text_free(&outcome.out);
}

void assert_stopped(struct outcome outcome, enum jinja_result result, const char *message_part)
{
    assert_error_names(&outcome.error, message_part);
    assert_int_equal(outcome.result, result);
    marked_text_free(&outcome.out);
}

static struct outcome render_sample(const char *source)
{
    json_t *variables = parse_variables(SAMPLE_VARIABLES);
    struct outcome outcome = render_with(source, variables);
    json_decref(variables);
    return outcome;
}

void assert_renders(const char *source, const char *expected)
{
    assert_wrote(render_sample(source), expected);
}

void assert_fails(const char *source, const char *message_part)
{
    assert_stopped(render_sample(source), JINJA_FAILED, message_part);
}

void assert_does_not_compile(const char *source, const char *message_part)
{
    struct error error = {""};
    if (jinja_compile(text_of(source), &error)) fail_msg("%.200s compiles", source);
    assert_error_names(&error, message_part);
}
