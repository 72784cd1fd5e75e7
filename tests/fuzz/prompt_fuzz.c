/* Conversations, written in harmony and reshaped for templates. An input is a JSON object with
 * "turns", a list of strings whose first bytes choose their roles, "parameters" and "quirks". */
#include "base/json_fields.h"
#include "model/chat/harmony_prompt.h"
#include "model/chat/template_messages.h"
#include "tests/fuzz/fuzz.h"

enum { PROMPT_BYTES_MAX = 1 << 20, CALLS_MAX = 3 };

static const char *const ROLES[] = {"system", "developer", "user", "assistant", "tool"};

/* An assistant's text also serves as the arguments of its calls. */
static json_t *make_message(json_t *turn)
{
    struct text text = json_text(turn);
    const char *role = ROLES[(unsigned char)text.data[0] % COUNT_OF(ROLES)];
    json_t *message = json_pack("{ss sO}", "role", role, "content", turn), *calls = json_array();
    for (size_t i = 0; strcmp(role, "assistant") == 0 && i < text.length % CALLS_MAX; i++)
        json_array_append_new(calls, json_pack("{ss s{ss sO}}", "id", "1", "function", "name", "f",
                                               "arguments", turn));
    if (json_array_size(calls) > 0) json_object_set(message, "tool_calls", calls);
    if (strcmp(role, "tool") == 0) json_object_set_new(message, "tool_call_id", json_string("1"));
    json_decref(calls);
    return message;
}

static void check_holds_every_content(struct text text, const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        struct text content = field_text(json_array_get(messages, i), "content");
        CHECK(memmem(text.data, text.length, content.data, content.length));
    }
}

static void check_harmony(const json_t *messages, json_t *parameters)
{
    json_t *tools = json_pack("[{s{ss sO*}}]", "function", "name", "f", "parameters", parameters);
    json_t *format = json_pack("{sO*}", "schema", parameters);
    struct conversation conversation = {
        .messages = messages, .tools = tools, .answer_format = format};
    struct marked_text prompt = {0};
    struct error error = {0};
    if (!harmony_write_prompt(&conversation, PROMPT_BYTES_MAX, &prompt, &error))
        check_error_is_one_line(&error);
    else if (prompt.bytes.length <= PROMPT_BYTES_MAX)
        check_holds_every_content(buffer_text(&prompt.bytes), messages);
    marked_text_free(&prompt);
    json_decref(tools);
    json_decref(format);
}

static void check_reshaping(const json_t *messages, unsigned quirks)
{
    json_t *roles = json_object();
    for (size_t i = 0; i < COUNT_OF(ROLES); i++)
        json_object_set_new(roles, ROLES[i], json_string(ROLES[i]));
    json_t *reshaped = template_messages(messages, quirks, roles);
    CHECK(reshaped);
    struct buffer contents = {0};
    for (size_t i = 0; i < json_array_size(reshaped); i++)
        buffer_append_text(&contents, field_text(json_array_get(reshaped, i), "content"));
    check_holds_every_content(buffer_text(&contents), messages);
    buffer_free(&contents);
    json_decref(reshaped);
    json_decref(roles);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *input = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
    json_t *turns = json_object_get(input, "turns"), *messages = json_array();
    for (size_t i = 0; json_is_string(json_array_get(turns, i)); i++)
        json_array_append_new(messages, make_message(json_array_get(turns, i)));
    if (json_array_size(messages) > 0) {
        check_harmony(messages, json_object_get(input, "parameters"));
        check_reshaping(messages, (unsigned)json_integer_value(json_object_get(input, "quirks")));
    }
    json_decref(messages);
    json_decref(input);
    return 0;
}
