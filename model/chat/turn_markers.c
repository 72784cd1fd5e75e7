#include "model/chat/turn_markers.h"

#include <ctype.h>

#include "model/chat/jinja/characters.h"

enum { EXCHANGE_BYTES_MAX = 1 << 20 };

static const char EXCHANGE[] = "[{\"role\": \"system\", \"content\": \"s\"},"
                               " {\"role\": \"user\", \"content\": \"u\"},"
                               " {\"role\": \"assistant\", \"content\": \"a\"},"
                               " {\"role\": \"user\", \"content\": \"u\"}]";

/* A request may rightly hold white space, words, and the tags of reasoning and tools. */
static bool is_marker(struct text token)
{
    static const char *const TAGS[] = {"<think>",         "</think>",        "<tool_call>",
                                       "</tool_call>",    "<tools>",         "</tools>",
                                       "<tool_response>", "</tool_response>"};
    token = characters_strip_space(token, SIDES_BOTH);
    for (size_t i = 0; i < COUNT_OF(TAGS); i++)
        if (text_equal(token, text_of(TAGS[i]))) return false;
    for (size_t i = 0; i < token.length; i++)
        if (ispunct((unsigned char)token.data[i])) return true;
    return false;
}

static bool reserve_in(const struct marked_text *prompt, struct tokenizer *tokenizer,
                       struct error *error)
{
    struct buffer ids = {0};
    bool ok = tokenizer_encode_marked(tokenizer, prompt, &ids, error);
    for (size_t i = 0; ok && i < ids.length / sizeof(uint32_t); i++) {
        uint32_t id = ((const uint32_t *)ids.data)[i];
        if (is_marker(tokenizer_bytes(tokenizer, id))) tokenizer_reserve_if_added(tokenizer, id);
    }
    buffer_free(&ids);
    return ok;
}

bool turn_markers_reserve(const struct chat_template *template, struct tokenizer *tokenizer,
                          struct error *error)
{
    json_t *messages = json_loads(EXCHANGE, 0, NULL);
    if (!messages) return FAIL_NO_MEMORY(error);
    struct conversation conversation = {.messages = messages};
    struct marked_text prompt = {0};
    enum render_result result =
        chat_template_render(template, &conversation, EXCHANGE_BYTES_MAX, &prompt, error);
    bool ok =
        result == RENDER_OK ? reserve_in(&prompt, tokenizer, error) : result != RENDER_NO_MEMORY;
    marked_text_free(&prompt);
    json_decref(messages);
    return ok;
}
