#include "client/dataset.h"

#include <strings.h>

#include "base/json_parse.h"
#include "base/log.h"
#include "base/text_file.h"
#include "client/json_values.h"

enum {
    BYTES_PER_TOKEN = 4, /* in English; there is no tokenizer here */
    /* vLLM leaves out the ShareGPT conversations that are longer than these. */
    MAX_SHAREGPT_PROMPT_TOKENS = 1024,
    MAX_SHAREGPT_TOKENS = 2048,
};

struct reader {
    const struct bench_options *options;
    json_t *prompts;
    size_t skipped_count;
};

static bool add_prompt(struct reader *reader, json_t *prompt, json_int_t max_tokens,
                       struct error *error)
{
    json_t *entry = json_pack("{sO sI}", "prompt", prompt, "max_tokens", max_tokens);
    return json_array_append_new(reader->prompts, entry) == 0 || FAIL_NO_MEMORY(error);
}

static json_t *either(const json_t *object, const char *key, const char *other_key)
{
    json_t *value = field(object, key);
    return value ? value : field(object, other_key);
}

static bool is_user_turn(const json_t *turn)
{
    const char *speaker = json_text(either(turn, "from", "role")).data;
    return strcasecmp(speaker, "human") == 0 || strcasecmp(speaker, "user") == 0;
}

static size_t estimate_tokens(const json_t *text)
{
    return DIVIDE_UP(json_string_length(text), BYTES_PER_TOKEN);
}

/* The prompt is the user's first turn, and the next turn gives the length of the reply. */
static bool read_conversation(struct reader *reader, const json_t *turns, struct error *error)
{
    size_t first = 0;
    while (first < json_array_size(turns) && !is_user_turn(json_array_get(turns, first)))
        first++;
    json_t *prompt = either(json_array_get(turns, first), "value", "content");
    size_t prompt_tokens = estimate_tokens(prompt);
    size_t reply_tokens = reader->options->sharegpt_output_length;
    bool is_too_long = prompt_tokens > MAX_SHAREGPT_PROMPT_TOKENS;
    if (reply_tokens == 0) {
        reply_tokens =
            estimate_tokens(either(json_array_get(turns, first + 1), "value", "content"));
        is_too_long |= prompt_tokens + reply_tokens > MAX_SHAREGPT_TOKENS;
    }
    if (prompt_tokens > 0 && reply_tokens > 0 && !is_too_long)
        return add_prompt(reader, prompt, (json_int_t)reply_tokens, error);
    reader->skipped_count++;
    return true;
}

static bool read_record(struct reader *reader, const json_t *record, struct error *error)
{
    const json_t *turns = either(record, "conversations", "conversation");
    if (json_is_array(turns)) return read_conversation(reader, turns, error);

    bool is_chat = reader->options->is_chat;
    json_t *prompt =
        is_chat ? either(record, "messages", "prompt") : either(record, "prompt", "messages");
    const json_t *first = json_array_get(prompt, 0);
    if (json_is_object(first) && !is_chat)
        return FAIL(error, "messages need --backend openai-chat");
    if (json_is_integer(first) && is_chat)
        return FAIL(error, "a chat request cannot hold token ids");
    if (json_string_length(prompt) == 0 && !json_is_object(first) && !json_is_integer(first))
        return FAIL(error, "no \"prompt\", \"messages\" or \"conversations\" with anything in it");

    const json_t *length = either(record, "output_tokens", "max_tokens");
    if (!length) return add_prompt(reader, prompt, reader->options->custom_output_length, error);
    double count = json_number_value(length); /* pandas writes 12.0 in a column that has gaps */
    if (!(count >= 1 && count <= INT32_MAX && count == floor(count)))
        return FAIL(error, "\"output_tokens\" or \"max_tokens\" must be a whole number above 0");
    return add_prompt(reader, prompt, (json_int_t)count, error);
}

static size_t line_at(struct text file, size_t position)
{
    size_t line = 1;
    for (size_t i = 0; i < position; i++)
        line += file.data[i] == '\n';
    return line;
}

/* Moves `*position` past the object there. */
static bool read_object(struct reader *reader, struct text file, size_t *position,
                        struct error *error)
{
    size_t start = *position;
    if (file.data[start] != '{')
        return FAIL(error, "line %zu: a JSON object should start here", line_at(file, start));
    json_error_t fault;
    json_t *record =
        json_parse_first((struct text){file.data + start, file.length - start}, &fault);
    if (!record)
        return FAIL(error, "line %zu: not valid JSON: %s",
                    line_at(file, start) + (size_t)MAX(fault.line, 1) - 1, fault.text);
    *position += (size_t)fault.position;
    bool ok =
        read_record(reader, record, error) || FAIL_IN(error, "line %zu", line_at(file, start));
    json_decref(record);
    return ok;
}

/* An array is read an object at a time, as lines are, so that it is never in memory as a tree. */
static bool read_objects(struct reader *reader, struct text file, struct error *error)
{
    static const char BETWEEN_OBJECTS[] = " \t\r\n,";
    if (memchr(file.data, '\0', MIN(file.length, sizeof(uint32_t))))
        return FAIL(error, "not UTF-8 text; if it is UTF-16 or compressed, save it as plain UTF-8");
    bool is_in_array = false;
    for (size_t position = 0; position < file.length;) {
        struct text rest = {file.data + position, file.length - position};
        size_t mark_bytes = rest.length - utf8_without_byte_order_mark(rest).length;
        if (mark_bytes > 0) { /* where files were joined */
            position += mark_bytes;
        } else if (*rest.data == (is_in_array ? ']' : '[')) {
            is_in_array = !is_in_array;
            position++;
        } else if (*rest.data != '\0' && strchr(BETWEEN_OBJECTS, *rest.data)) {
            position++;
        } else if (!read_object(reader, file, &position, error)) {
            return false;
        }
    }
    return !is_in_array || FAIL(error, "the array has no closing ], so the file is cut short");
}

json_t *dataset_read(const struct bench_options *options, struct error *error)
{
    struct reader reader = {options, json_array(), 0};
    const char *path = options->dataset_path;
    struct buffer file = {0};
    bool ok = text_file_read(path, &file, error) &&
              (read_objects(&reader, buffer_text(&file), error) || FAIL_IN(error, "%s", path));
    buffer_free(&file);
    if (ok && reader.skipped_count > 0)
        log_line("left out %zu conversations that are too long, or lack a prompt or a reply",
                 reader.skipped_count);
    if (ok && json_array_size(reader.prompts) > 0) return reader.prompts;
    if (ok) error_set(error, "%s: holds no prompts", path);
    json_decref(reader.prompts);
    return NULL;
}
