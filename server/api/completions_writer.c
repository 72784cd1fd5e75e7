/* Spells the reply to POST /v1/completions. */
#include <stdlib.h>
#include <time.h>

#include "server/api/completions.h"
#include "server/api/json_writer.h"

/* A choice is written column by column. Each holds JSON, without the brackets or quotes. */
enum column {
    COLUMN_TEXT,
    COLUMN_TOKEN_IDS,
    COLUMN_TOKENS,
    COLUMN_TOKEN_LOGPROBS,
    COLUMN_TOP_LOGPROBS,
    COLUMN_TEXT_OFFSETS,
    COLUMN_STOP_REASON,
    COLUMN_COUNT,
};

/* What has not been written of a choice. */
struct draft {
    struct buffer columns[COLUMN_COUNT];
    enum finish_reason finish;
    bool has_been_written;
};

/* The JSON that all the choices of a prompt share. It and the columns are spelled as events come,
 * so that the end of a large reply, which holds up the loop, only copies. */
struct spelled_prompt {
    struct buffer echo, ids;
    bool is_ready;
};

struct completions_writer {
    struct writer base;
    const struct request *request;
    const struct served_model *model;
    struct buffer opening; /* the same for every chunk, up to the first choice */
    struct spelled_prompt *prompts;
    struct draft drafts[];
};

static struct completions_writer *writer_of(struct writer *base)
{
    return CONTAINER_OF(base, struct completions_writer, base);
}

static void close_writer(struct writer *base)
{
    struct completions_writer *writer = writer_of(base);
    for (uint32_t i = 0; i < request_choice_count(writer->request); i++)
        for (int column = 0; column < COLUMN_COUNT; column++)
            buffer_free(&writer->drafts[i].columns[column]);
    for (uint32_t i = 0; writer->prompts && i < writer->request->prompt_count; i++) {
        buffer_free(&writer->prompts[i].echo);
        buffer_free(&writer->prompts[i].ids);
    }
    free(writer->prompts);
    buffer_free(&writer->opening);
    free(writer);
}

static struct writer *open_writer(const struct request *request, const struct served_model *model,
                                  const char *request_id)
{
    size_t size =
        sizeof(struct completions_writer) + request_choice_count(request) * sizeof(struct draft);
    struct completions_writer *writer = calloc(1, size);
    if (!writer) return NULL;
    writer->prompts = calloc(request->prompt_count, sizeof *writer->prompts);
    writer->base.kept_bytes = size + request->prompt_count * sizeof *writer->prompts;
    writer->request = request;
    writer->model = model;
    buffer_printf(&writer->opening,
                  "{\"id\":\"cmpl-%s\",\"object\":\"text_completion\",\"created\":%jd,\"model\":",
                  request_id, (intmax_t)time(NULL));
    write_json_string(&writer->opening, model->settings->model_names.names[0]);
    write_json(&writer->opening, ",\"choices\":[");
    if (writer->prompts && !writer->opening.failed) return &writer->base;
    close_writer(&writer->base);
    return NULL;
}

/* The column, ready for one more item. */
static struct buffer *next_item(struct draft *draft, enum column column)
{
    struct buffer *items = &draft->columns[column];
    if (items->length > 0) write_json(items, ",");
    return items;
}

/* Empty if the token is to be named by its id. */
static struct text token_bytes(const struct completions_writer *writer, uint32_t token)
{
    return writer->request->name_tokens_by_id ? text_of("")
                                              : served_model_token_bytes(writer->model, token);
}

/* A part of a character is spelled as OpenAI does, "bytes:\xf0\x9f", so that nothing is lost. */
static void write_token_name(const struct completions_writer *writer, uint32_t token,
                             struct buffer *out)
{
    struct text bytes = token_bytes(writer, token);
    if (bytes.length == 0) {
        buffer_printf(out, "\"token_id:%u\"", token);
    } else if (utf8_is_valid(bytes)) {
        write_json_string(out, bytes);
    } else {
        write_json(out, "\"bytes:");
        for (size_t i = 0; i < bytes.length; i++)
            buffer_printf(out, "\\\\x%02x", (unsigned char)bytes.data[i]);
        write_json(out, "\"");
    }
}

/* The best tokens and then the chosen one. A name comes once, so that a worse token that is spelled
 * the same cannot overwrite a better one in the client's map. */
static void write_top_logprobs(const struct completions_writer *writer,
                               const struct token_result *scores, struct buffer *out)
{
    uint32_t top_count = writer->request->top_count;
    struct text names[MAX_TOP_LOGPROBS + 1];
    for (uint32_t i = 0; i <= top_count; i++) {
        const struct token_logprob *entry = i < top_count ? &scores->top[i] : &scores->chosen;
        names[i] = token_bytes(writer, entry->token);
        bool is_repeat = false;
        for (uint32_t j = 0; j < i && !is_repeat; j++)
            is_repeat = scores->top[j].token == entry->token ||
                        (names[i].length > 0 && text_equal(names[i], names[j]));
        if (is_repeat) continue;
        write_json(out, i == 0 ? "{" : ",");
        write_token_name(writer, entry->token, out);
        write_json(out, ":");
        write_json_logprob(out, entry->logprob);
    }
    write_json(out, "}");
}

static void note_logprobs(const struct completions_writer *writer, const struct output_event *event,
                          struct draft *draft)
{
    write_token_name(writer, event->token, next_item(draft, COLUMN_TOKENS));
    write_json_count(next_item(draft, COLUMN_TEXT_OFFSETS), event->text_offset);
    if (event->scores) {
        write_json_logprob(next_item(draft, COLUMN_TOKEN_LOGPROBS), event->scores->chosen.logprob);
        write_top_logprobs(writer, event->scores, next_item(draft, COLUMN_TOP_LOGPROBS));
    } else {
        write_json(next_item(draft, COLUMN_TOKEN_LOGPROBS), "null");
        write_json(next_item(draft, COLUMN_TOP_LOGPROBS), "null");
    }
}

static struct spelled_prompt *spelled_prompt_of(struct completions_writer *writer, uint32_t choice)
{
    return &writer->prompts[choice / writer->request->choices_per_prompt];
}

static void note_prompt(struct completions_writer *writer, const struct output_event *event)
{
    struct spelled_prompt *spelled = spelled_prompt_of(writer, event->choice);
    if (spelled->is_ready) return;
    spelled->is_ready = true;
    const struct prompt *prompt = request_prompt(writer->request, event->choice);
    if (event->role == ROLE_PROMPT_START) write_json_characters(&spelled->echo, event->text);
    if (writer->request->return_token_ids)
        write_json_ids(&spelled->ids, prompt_ids(prompt), prompt_length(prompt));
    writer->base.kept_bytes += spelled->echo.length + spelled->ids.length;
}

static void note_event(const struct completions_writer *writer, const struct output_event *event,
                       struct draft *draft)
{
    const struct request *request = writer->request;
    if (event->role != ROLE_PROMPT_START)
        write_json_characters(&draft->columns[COLUMN_TEXT], event->text);
    if (request->return_token_ids && event->role == ROLE_REPLY)
        write_json_count(next_item(draft, COLUMN_TOKEN_IDS), event->token);
    if (request->wants_logprobs && event->role != ROLE_NO_TOKEN)
        note_logprobs(writer, event, draft);
    draft->finish = event->finish;
    if (event->stop_string.length > 0)
        write_json_string(&draft->columns[COLUMN_STOP_REASON], event->stop_string);
    else if (event->is_own_stop_token)
        write_json_count(&draft->columns[COLUMN_STOP_REASON], event->token);
}

static void write_column(struct buffer *out, const char *before, const struct draft *draft,
                         enum column column)
{
    write_json(out, before);
    buffer_append_text(out, buffer_text(&draft->columns[column]));
}

static void write_ending(const struct draft *draft, struct buffer *out)
{
    write_json(out, ",\"finish_reason\":");
    write_json(out, draft->finish == FINISH_NONE   ? "null"
                    : draft->finish == FINISH_STOP ? "\"stop\""
                                                   : "\"length\"");
    write_column(out, ",\"stop_reason\":", draft, COLUMN_STOP_REASON);
    if (draft->columns[COLUMN_STOP_REASON].length == 0) write_json(out, "null");
}

static void write_token_ids(const struct spelled_prompt *prompt, const struct draft *draft,
                            struct buffer *out)
{
    if (!draft->has_been_written) {
        write_json(out, ",\"prompt_token_ids\":");
        buffer_append_text(out, buffer_text(&prompt->ids));
    }
    write_column(out, ",\"token_ids\":[", draft, COLUMN_TOKEN_IDS);
    write_json(out, "]");
}

/* Writes the choice's draft, and empties it. */
static void write_choice(struct completions_writer *writer, uint32_t choice, struct buffer *out)
{
    const struct request *request = writer->request;
    struct draft *draft = &writer->drafts[choice];
    const struct spelled_prompt *prompt = spelled_prompt_of(writer, choice);
    out->failed |= prompt->echo.failed || prompt->ids.failed;
    write_json(out, "{\"index\":");
    write_json_count(out, choice);
    write_json(out, ",\"text\":\"");
    if (!draft->has_been_written) buffer_append_text(out, buffer_text(&prompt->echo));
    buffer_append_text(out, buffer_text(&draft->columns[COLUMN_TEXT]));
    write_json(out, "\"");
    if (request->wants_logprobs) {
        write_column(out, ",\"logprobs\":{\"tokens\":[", draft, COLUMN_TOKENS);
        write_column(out, "],\"token_logprobs\":[", draft, COLUMN_TOKEN_LOGPROBS);
        write_column(out, "],\"top_logprobs\":[", draft, COLUMN_TOP_LOGPROBS);
        write_column(out, "],\"text_offset\":[", draft, COLUMN_TEXT_OFFSETS);
        write_json(out, "]}");
    } else {
        write_json(out, ",\"logprobs\":null");
    }
    write_ending(draft, out);
    if (request->return_token_ids) write_token_ids(prompt, draft, out);
    write_json(out, "}");

    draft->has_been_written = true;
    for (int column = 0; column < COLUMN_COUNT; column++) {
        out->failed |= draft->columns[column].failed;
        draft->columns[column].length = 0;
        if (draft->finish != FINISH_NONE) buffer_free(&draft->columns[column]);
    }
}

/* Closes the list of choices and the object. `usage` may be NULL. */
static void write_closing(const struct usage *usage, struct buffer *out)
{
    if (!usage) {
        write_json(out, "],\"usage\":null}");
        return;
    }
    write_json(out, "],\"usage\":{\"prompt_tokens\":");
    write_json_count(out, usage->prompt_tokens);
    write_json(out, ",\"completion_tokens\":");
    write_json_count(out, usage->completion_tokens);
    write_json(out, ",\"total_tokens\":");
    write_json_count(out, usage->prompt_tokens + usage->completion_tokens);
    write_json(out, ",\"prompt_tokens_details\":{\"cached_tokens\":");
    write_json_count(out, usage->cached_tokens);
    write_json(out, "}}}");
}

static void begin_chunk(const struct completions_writer *writer, struct buffer *out)
{
    write_json(out, "data: ");
    buffer_append_text(out, buffer_text(&writer->opening));
}

static size_t draft_bytes(const struct draft *draft)
{
    size_t bytes = 0;
    for (int column = 0; column < COLUMN_COUNT; column++)
        bytes += draft->columns[column].length;
    return bytes;
}

static void write_event(struct writer *base, const struct output_event *event,
                        const struct usage *usage, struct buffer *out)
{
    struct completions_writer *writer = writer_of(base);
    const struct request *request = writer->request;
    struct draft *draft = &writer->drafts[event->choice];
    size_t bytes_before = draft_bytes(draft);
    note_prompt(writer, event);
    note_event(writer, event, draft);
    if (!request->stream) {
        base->kept_bytes += draft_bytes(draft) - bytes_before;
        return;
    }
    begin_chunk(writer, out);
    write_choice(writer, event->choice, out);
    write_closing(request->include_usage && request->continuous_usage ? usage : NULL, out);
    write_json(out, "\n\n");
}

static void write_end(struct writer *base, const struct usage *usage, struct buffer *out)
{
    struct completions_writer *writer = writer_of(base);
    const struct request *request = writer->request;
    if (!request->stream) {
        buffer_append_text(out, buffer_text(&writer->opening));
        for (uint32_t choice = 0; choice < request_choice_count(request); choice++) {
            if (choice > 0) write_json(out, ",");
            write_choice(writer, choice, out);
        }
        write_closing(usage, out);
        return;
    }
    if (request->include_usage) {
        begin_chunk(writer, out);
        write_closing(usage, out);
        write_json(out, "\n\n");
    }
    write_json(out, "data: [DONE]\n\n");
}

static void write_stream_error(const struct refusal *refusal, struct buffer *out)
{
    write_json(out, "data: ");
    refusal_write(refusal, out);
    write_json(out, "\n\ndata: [DONE]\n\n");
}

const struct dialect COMPLETIONS_DIALECT = {
    .read = completions_read,
    .open = open_writer,
    .write_event = write_event,
    .write_end = write_end,
    .write_stream_error = write_stream_error,
    .close = close_writer,
};
