#include "server/api/choices_writer.h"

#include <stdlib.h>
#include <time.h>

#include "server/api/json_writer.h"

static struct choices_writer *writer_of(struct writer *base)
{
    return CONTAINER_OF(base, struct choices_writer, base);
}

void choices_writer_close(struct writer *base)
{
    struct choices_writer *writer = writer_of(base);
    for (uint32_t i = 0; i < request_choice_count(base->request); i++)
        for (int column = 0; column < COLUMN_COUNT; column++)
            buffer_free(&writer->drafts[i].columns[column]);
    for (uint32_t i = 0; writer->prompts && i < base->request->prompt_count; i++) {
        buffer_free(&writer->prompts[i].echo);
        buffer_free(&writer->prompts[i].ids);
    }
    free(writer->prompts);
    buffer_free(&writer->opening);
    free(writer);
}

struct writer *choices_writer_open(const struct choice_style *style, const struct request *request,
                                   const struct served_model *model, const char *request_id)
{
    size_t size =
        sizeof(struct choices_writer) + request_choice_count(request) * sizeof(struct draft);
    struct choices_writer *writer = calloc(1, size);
    if (!writer) return NULL;
    writer->base =
        (struct writer){request, model, size + request->prompt_count * sizeof *writer->prompts};
    writer->style = style;
    writer->prompts = calloc(request->prompt_count, sizeof *writer->prompts);
    buffer_printf(
        &writer->opening,
        "{\"id\":\"%s-%s\",\"object\":\"%s\",\"created\":%jd,\"model\":", style->id_prefix,
        request_id, request->stream ? style->chunk_object : style->object, (intmax_t)time(NULL));
    write_json_string(&writer->opening, served_model_name(model));
    write_json(&writer->opening, ",\"choices\":[");
    if (writer->prompts && !writer->opening.failed) return &writer->base;
    choices_writer_close(&writer->base);
    return NULL;
}

struct buffer *draft_next_item(struct draft *draft, int column)
{
    return next_json_item(&draft->columns[column]);
}

void draft_write_column(const struct draft *draft, const char *before, int column,
                        struct buffer *out)
{
    write_json(out, before);
    write_spelled_json(out, &draft->columns[column]);
}

static size_t draft_bytes(const struct draft *draft)
{
    size_t bytes = 0;
    for (int column = 0; column < COLUMN_COUNT; column++)
        bytes += draft->columns[column].length;
    return bytes;
}

static void note_prompt(struct choices_writer *writer, const struct output_event *event)
{
    struct spelled_prompt *spelled = spelled_prompt_of(writer, event->choice);
    if (spelled->is_ready) return;
    spelled->is_ready = true;
    const struct prompt *prompt = request_prompt(writer->base.request, event->choice);
    if (event->role == ROLE_PROMPT_START) write_json_characters(&spelled->echo, event->text);
    if (writer->base.request->return_token_ids)
        write_json_ids(&spelled->ids, prompt_ids(prompt), prompt_length(prompt));
    writer->base.kept_bytes += spelled->echo.length + spelled->ids.length;
}

static void note_event(const struct choices_writer *writer, const struct output_event *event,
                       struct draft *draft)
{
    writer->style->note_event(writer, event, draft);
    if (writer->base.request->return_token_ids && event->role == ROLE_REPLY)
        write_json_count(draft_next_item(draft, COLUMN_TOKEN_IDS), event->token);
    draft->finish = event->finish;
    draft->ends_in_calls = event->ends_in_calls;
    if (event->stop_string.length > 0)
        write_json_string(&draft->columns[COLUMN_STOP_REASON], event->stop_string);
    else if (event->is_own_stop_token)
        write_json_count(&draft->columns[COLUMN_STOP_REASON], event->token);
}

static void write_ending(const struct draft *draft, struct buffer *out)
{
    write_json(out, ",\"finish_reason\":");
    write_json(out, draft->finish == FINISH_NONE   ? "null"
                    : draft->ends_in_calls         ? "\"tool_calls\""
                    : draft->finish == FINISH_STOP ? "\"stop\""
                                                   : "\"length\"");
    draft_write_column(draft, ",\"stop_reason\":", COLUMN_STOP_REASON, out);
    if (draft->columns[COLUMN_STOP_REASON].length == 0) write_json(out, "null");
}

static void write_prompt_ids(const struct spelled_prompt *prompt, struct buffer *out)
{
    write_json(out, ",\"prompt_token_ids\":");
    write_spelled_json(out, &prompt->ids);
}

/* Writes the choice's draft, and empties it. */
static void write_choice(struct choices_writer *writer, uint32_t choice, struct buffer *out)
{
    const struct request *request = writer->base.request;
    struct draft *draft = &writer->drafts[choice];
    write_json(out, "{\"index\":");
    write_json_count(out, choice);
    writer->style->write_members(writer, choice, out);
    write_ending(draft, out);
    if (request->return_token_ids) {
        if (!draft->has_been_written && !writer->style->is_chat)
            write_prompt_ids(spelled_prompt_of(writer, choice), out);
        draft_write_column(draft, ",\"token_ids\":[", COLUMN_TOKEN_IDS, out);
        write_json(out, "]");
    }
    write_json(out, "}");
    draft->has_been_written = true;
    for (int column = 0; column < COLUMN_COUNT; column++) {
        out->failed |= draft->columns[column].failed;
        draft->columns[column].length = 0;
        if (!request->stream || draft->finish != FINISH_NONE) buffer_free(&draft->columns[column]);
    }
}

static void write_usage(const struct choices_writer *writer, const struct usage *usage,
                        struct buffer *out)
{
    write_json(out, "{\"prompt_tokens\":");
    write_json_count(out, usage->prompt_tokens);
    write_json(out, ",\"completion_tokens\":");
    write_json_count(out, usage->completion_tokens);
    write_json(out, ",\"total_tokens\":");
    write_json_count(out, usage->prompt_tokens + usage->completion_tokens);
    write_json(out, ",\"prompt_tokens_details\":{\"cached_tokens\":");
    write_json_count(out, usage->cached_tokens);
    if (writer->style->is_chat) {
        write_json(out, "},\"completion_tokens_details\":{\"reasoning_tokens\":");
        write_json_count(out, usage->reasoning_tokens);
    }
    write_json(out, "}}");
}

/* The object with the choices from `first` up to `end`. `usage` may be NULL. */
static void write_object(struct choices_writer *writer, uint32_t first, uint32_t end,
                         const struct usage *usage, struct buffer *out)
{
    bool has_prompt_ids = writer->style->is_chat && writer->base.request->return_token_ids &&
                          !writer->drafts[0].has_been_written;
    write_spelled_json(out, &writer->opening);
    for (uint32_t choice = first; choice < end; choice++) {
        if (choice > first) write_json(out, ",");
        write_choice(writer, choice, out);
    }
    write_json(out, "],\"usage\":");
    if (usage)
        write_usage(writer, usage, out);
    else
        write_json(out, "null");
    if (has_prompt_ids) write_prompt_ids(&writer->prompts[0], out);
    write_json(out, "}");
}

static void write_chunk(struct choices_writer *writer, uint32_t first, uint32_t end,
                        const struct usage *usage, struct buffer *out)
{
    write_json(out, "data: ");
    write_object(writer, first, end, usage, out);
    write_json(out, "\n\n");
}

static void stream_choice(struct choices_writer *writer, uint32_t choice, const struct usage *usage,
                          struct buffer *out)
{
    const struct request *request = writer->base.request;
    const struct draft *draft = &writer->drafts[choice];
    if (!request->include_usage || !request->continuous_usage) usage = NULL;
    if (writer->style->is_chat) {
        for (; writer->introduced_count < choice; writer->introduced_count++)
            write_chunk(writer, writer->introduced_count, writer->introduced_count + 1, usage, out);
        writer->introduced_count = MAX(writer->introduced_count, choice + 1);
        if (draft->has_been_written && draft->finish == FINISH_NONE && draft_bytes(draft) == 0)
            return;
    }
    write_chunk(writer, choice, choice + 1, usage, out);
}

void choices_writer_write_event(struct writer *base, const struct output_event *event,
                                const struct usage *usage, struct buffer *out)
{
    struct choices_writer *writer = writer_of(base);
    struct draft *draft = &writer->drafts[event->choice];
    size_t bytes_before = draft_bytes(draft);
    note_prompt(writer, event);
    note_event(writer, event, draft);
    if (base->request->stream)
        stream_choice(writer, event->choice, usage, out);
    else
        base->kept_bytes += draft_bytes(draft) - bytes_before;
}

void choices_writer_write_end(struct writer *base, const struct usage *usage, struct buffer *out)
{
    if (!base->request->stream) {
        write_object(writer_of(base), 0, request_choice_count(base->request), usage, out);
        return;
    }
    if (base->request->include_usage) write_chunk(writer_of(base), 0, 0, usage, out);
    write_json(out, "data: [DONE]\n\n");
}

void choices_writer_write_stream_error(struct writer *base, const struct refusal *refusal,
                                       struct buffer *out)
{
    (void)base;
    write_json(out, "data: ");
    refusal_write(refusal, out);
    write_json(out, "\n\ndata: [DONE]\n\n");
}
