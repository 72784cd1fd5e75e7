/* The input is a template. If it has a form feed, what follows is JSON with more variables. */
#include "base/utf8.h"
#include "model/chat/jinja/jinja.h"
#include "tests/fuzz/fuzz.h"

/* Only the variables hold this character, unless the template spells it. */
#define REQUEST_SIGN "\xe2\x82\xac"

enum { RESULT_BYTES_MAX = 1 << 16 };

static const char conversation[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \" \\u20ac a\\u0000\\n\"},"
    " {\"role\": \"user\", \"content\": \"12\"}, {\"role\": \"assistant\", \"content\": null,"
    " \"tool_calls\": [{\"name\": \"f\", \"arguments\": {\"\\u20ac\": [1.5, true, -3]}}]}],"
    " \"s\": \"<\\u20ac> \\u00df'\\\"\", \"n\": 3}";

static void check_request_is_quoted(const struct marked_text *out)
{
    struct text text = buffer_text(&out->bytes);
    for (size_t i = 0; i < text.length; i++) {
        struct text rest = {text.data + i, text.length - i};
        if (text_starts_with(rest, text_of(REQUEST_SIGN)))
            CHECK(marked_text_quotes(out, (struct span){i, i + 1}));
    }
}

static bool may_spell_sign(struct text source)
{
    return memmem(source.data, source.length, REQUEST_SIGN, strlen(REQUEST_SIGN)) ||
           memmem(source.data, source.length, "\\u", 2) ||
           memmem(source.data, source.length, "\\U", 2);
}

static void check_error(const struct error *error)
{
    check_error_is_one_line(error);
    CHECK(utf8_is_valid(text_of(error->message)));
}

static void render(const struct jinja_template *template, struct text source, struct text json)
{
    json_t *variables = json_loads(conversation, JSON_ALLOW_NUL, NULL);
    json_t *more = json_loadb(json.data, json.length, JSON_ALLOW_NUL, NULL);
    json_object_update(variables, more);
    struct jinja_input input = {variables, .max_bytes = RESULT_BYTES_MAX};
    struct marked_text out = {0};
    struct error error = {""};
    if (jinja_render(template, &input, &out, &error) != JINJA_OK) check_error(&error);
    CHECK(out.bytes.length <= RESULT_BYTES_MAX && utf8_is_valid(buffer_text(&out.bytes)));
    if (!may_spell_sign(source)) check_request_is_quoted(&out);
    marked_text_free(&out);
    json_decref(more);
    json_decref(variables);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *feed = memchr(data, '\f', size);
    struct text source = {(const char *)data, feed ? (size_t)(feed - data) : size};
    size_t json_start = MIN(source.length + 1, size);
    struct error error = {""};
    struct jinja_template *template = jinja_compile(source, &error);
    if (template)
        render(template, source, (struct text){source.data + json_start, size - json_start});
    else
        check_error(&error);
    jinja_free(template);
    return 0;
}
