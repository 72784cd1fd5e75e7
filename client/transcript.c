#include "client/transcript.h"

#include "client/json_values.h"
#include "client/secrets.h"

enum {
    MAX_EVENT_BYTES = 16 * 1024 * 1024,
    MAX_REFUSAL_BYTES = 64 * 1024,
    MAX_DETAIL_BYTES = 300,
};
#define MAX_TOKEN_COUNT 0x1p32

/* The members of a chat delta, or of a completion's choice, that carry output. */
static const char *const OUTPUT_KEYS[] = {
    "text", "content", "reasoning", "reasoning_content", "refusal", "tool_calls", "token_ids",
};

/* The first failure stands. */
static void fail(struct transcript *transcript, const char *cause, struct text detail)
{
    if (transcript_has_failed(transcript)) return;
    snprintf(transcript->cause, sizeof transcript->cause, "%s", cause);
    struct buffer masked = {0}; /* before the cut, which could leave half of a secret */
    secrets_mask(transcript->secrets, detail, &masked);
    buffer_append(&transcript->detail, buffer_text(&masked).data,
                  MIN(masked.length, MAX_DETAIL_BYTES));
    buffer_free(&masked);
}

/* The message of {"error": {"message": ...}} and its likes, or else all of `bytes`. */
static void fail_with_message(struct transcript *transcript, const char *cause, struct text bytes)
{
    json_t *root = json_loadb(bytes.data, bytes.length, JSON_ALLOW_NUL, NULL);
    const json_t *error = json_object_get(root, "error");
    const json_t *message =
        json_is_string(error) ? error : json_object_get(error ? error : root, "message");
    fail(transcript, cause, json_is_string(message) ? json_text(message) : bytes);
    json_decref(root);
}

/* jansson refuses NUL in a key, where logprobs name their tokens. No figure depends on those. */
static json_t *parse_chunk(struct text data)
{
    static const char NUL[] = "\\u0000";
    json_error_t fault;
    json_t *chunk = json_loadb(data.data, data.length, JSON_ALLOW_NUL, &fault);
    if (chunk || json_error_code(&fault) != json_error_null_byte_in_key) return chunk;
    struct buffer copy = {0};
    buffer_append_text(&copy, data);
    if (copy.failed) return NULL;
    char *at = copy.data, *end = copy.data + copy.length;
    while ((at = memmem(at, end - at, NUL, strlen(NUL))))
        at[strlen(NUL) - 1] = '1';
    chunk = json_loadb(copy.data, copy.length, 0, NULL);
    buffer_free(&copy);
    return chunk;
}

static bool read_count(const json_t *object, const char *key, uint64_t *count)
{
    double number = number_in(object, key);
    if (!(number >= 0 && number <= MAX_TOKEN_COUNT)) return false;
    *count = (uint64_t)number;
    return true;
}

static void read_usage(struct transcript *transcript, const json_t *usage)
{
    read_count(usage, "prompt_tokens", &transcript->input_tokens);
    transcript->has_usage |= read_count(usage, "completion_tokens", &transcript->output_tokens);
    transcript->has_cached_tokens |= read_count(json_object_get(usage, "prompt_tokens_details"),
                                                "cached_tokens", &transcript->cached_tokens);
}

/* Returns whether the choice stands for a token. One with no text does, as for part of a character,
 * unless it is there to give a role or a finish reason. */
static bool read_choice(struct transcript *transcript, const json_t *choice)
{
    struct text reason = field_text(choice, "finish_reason");
    transcript->has_finish_reason |= reason.length > 0;
    if (text_equal(reason, text_of("error")) || text_equal(reason, text_of("abort")))
        fail(transcript, "the server gave the request up", reason);

    const json_t *delta = json_object_get(choice, "delta");
    bool has_output = false;
    for (size_t i = 0; i < COUNT_OF(OUTPUT_KEYS); i++) {
        const json_t *value = json_object_get(delta ? delta : choice, OUTPUT_KEYS[i]);
        if (json_string_length(value) == 0 && json_array_size(value) == 0) continue;
        /* Some servers send reasoning under both of its names. */
        if (transcript->keeps_text && !has_output)
            buffer_append_text(&transcript->text, json_text(value));
        has_output = true;
    }
    return has_output || (reason.length == 0 && !json_is_string(json_object_get(delta, "role")));
}

static void read_chunk(struct transcript *transcript, const json_t *chunk, uint64_t now_ns)
{
    const json_t *usage = json_object_get(chunk, "usage");
    if (json_is_object(usage)) read_usage(transcript, usage);
    const json_t *choices = json_object_get(chunk, "choices");
    bool has_token = false;
    for (size_t i = 0; i < json_array_size(choices); i++) {
        has_token |= read_choice(transcript, json_array_get(choices, i));
        transcript->has_choice = true;
        transcript->end_ns = now_ns;
    }
    if (has_token) buffer_append(&transcript->output_times, &now_ns, sizeof now_ns);
}

static void read_event(struct transcript *transcript, struct text data, uint64_t now_ns)
{
    if (transcript->has_done) return;
    if (text_starts_with(data, text_of("[DONE]"))) {
        transcript->done_ns = now_ns;
        transcript->has_done = true;
        return;
    }
    json_t *chunk = parse_chunk(data);
    if (!json_is_object(chunk))
        fail(transcript, "an event is not a JSON object", data);
    else if (field(chunk, "error") || field_is(chunk, "object", "error"))
        fail_with_message(transcript, "error in the stream", data);
    else
        read_chunk(transcript, chunk, now_ns);
    json_decref(chunk);
}

/* If `line` sets the field that `start` names, leaves only its value. */
static bool take_field(struct text *line, const char *start)
{
    if (!text_starts_with(*line, text_of(start))) return false;
    size_t skipped = strlen(start);
    skipped += skipped < line->length && line->data[skipped] == ' ';
    *line = (struct text){line->data + skipped, line->length - skipped};
    return true;
}

static void read_line(struct transcript *transcript, struct text line, uint64_t now_ns)
{
    struct buffer *event = &transcript->event;
    if (line.length > 0 && line.data[line.length - 1] == '\r') line.length--;
    if (line.length == 0) {
        if (event->length > 0) read_event(transcript, buffer_text(event), now_ns);
        event->length = 0;
    } else if (take_field(&line, "data:")) {
        if (event->length > 0) buffer_append(event, "\n", 1);
        buffer_append_text(event, line);
    } else if (take_field(&line, "error:")) { /* as older llama.cpp servers send it */
        fail_with_message(transcript, "error in the stream", line);
    }
}

bool transcript_feed(struct transcript *transcript, int status, struct text bytes, uint64_t now_ns)
{
    struct buffer *line = &transcript->line;
    if (status != HTTP_OK) {
        buffer_append_text(line, bytes);
        return line->length < MAX_REFUSAL_BYTES;
    }
    for (const char *end; (end = memchr(bytes.data, '\n', bytes.length));) {
        size_t length = (size_t)(end - bytes.data);
        buffer_append(line, bytes.data, length);
        read_line(transcript, buffer_text(line), now_ns);
        line->length = 0;
        bytes = (struct text){end + 1, bytes.length - length - 1};
    }
    buffer_append_text(line, bytes);
    if (line->length + transcript->event.length > MAX_EVENT_BYTES)
        fail(transcript, "an event is over 16 MiB", text_of(""));
    return !transcript_has_failed(transcript);
}

static void judge_stream(struct transcript *transcript, const char *fault, uint64_t now_ns)
{
    if (fault && !transcript->has_done) fail(transcript, fault, text_of(""));
    if (!fault) transcript_feed(transcript, HTTP_OK, text_of("\n\n"), now_ns);
    if (!transcript->has_choice) fail(transcript, "the reply is no stream of choices", text_of(""));
    if (!transcript->has_finish_reason)
        fail(transcript,
             transcript->has_done ? "the stream has no finish reason" : "the stream ended early",
             text_of(""));

    if (!transcript->has_usage) transcript->output_tokens = transcript_chunk_count(transcript);
    if (transcript_chunk_count(transcript) == 0) /* such as a reply that is only an end token */
        buffer_append(&transcript->output_times, &transcript->end_ns, sizeof transcript->end_ns);
    if (transcript->line.failed || transcript->event.failed || transcript->output_times.failed ||
        transcript->text.failed)
        fail(transcript, "out of memory", text_of(""));
}

void transcript_finish(struct transcript *transcript, int status, const char *fault,
                       uint64_t now_ns)
{
    if (status == HTTP_OK || status == 0) {
        judge_stream(transcript, fault, now_ns);
    } else {
        char cause[MAX_CAUSE_BYTES];
        snprintf(cause, sizeof cause, "HTTP %d", status);
        fail_with_message(transcript, cause, buffer_text(&transcript->line));
    }
    buffer_free(&transcript->line);
    buffer_free(&transcript->event);
}

void transcript_free(struct transcript *transcript)
{
    buffer_free(&transcript->text);
    buffer_free(&transcript->output_times);
    buffer_free(&transcript->detail);
    buffer_free(&transcript->line);
    buffer_free(&transcript->event);
}
