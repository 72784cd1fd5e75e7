/* Spells the reply to POST /v1/responses: the response object, and the events that carry it. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "server/api/json_writer.h"
#include "server/api/responses/items.h"
#include "server/api/responses/responses.h"
#include "server/api/token_json.h"

struct responses_writer {
    struct writer base;
    struct buffer opening; /* the members that never change */
    struct items items;
    bool is_cut;
};

static struct responses_writer *writer_of(struct writer *base)
{
    return CONTAINER_OF(base, struct responses_writer, base);
}

static void close_writer(struct writer *base)
{
    struct responses_writer *writer = writer_of(base);
    buffer_free(&writer->opening);
    items_free(&writer->items);
    free(writer);
}

static struct writer *open_writer(const struct request *request, const struct served_model *model,
                                  const char *request_id)
{
    struct responses_writer *writer = calloc(1, sizeof *writer);
    if (!writer) return NULL;
    writer->base = (struct writer){request, model, sizeof *writer};
    writer->items = items_start(request);
    buffer_printf(&writer->opening,
                  "{\"id\":\"resp_%s\",\"object\":\"response\",\"created_at\":%jd,\"model\":",
                  request_id, (intmax_t)time(NULL));
    write_json_string(&writer->opening, served_model_name(model));
    return &writer->base;
}

static void write_usage(const struct usage *usage, struct buffer *out)
{
    buffer_printf(out,
                  "{\"input_tokens\":%" PRIu64
                  ",\"input_tokens_details\":{\"cached_tokens\":%" PRIu64
                  ",\"cache_write_tokens\":0},\"output_tokens\":%" PRIu64
                  ",\"output_tokens_details\":{\"reasoning_tokens\":%" PRIu64
                  "},\"total_tokens\":%" PRIu64 "}",
                  usage->prompt_tokens, usage->cached_tokens, usage->completion_tokens,
                  usage->reasoning_tokens, usage->prompt_tokens + usage->completion_tokens);
}

static void write_error(const struct refusal *refusal, struct buffer *out)
{
    buffer_printf(out, "{\"code\":\"%s\",\"message\":",
                  refusal->status >= 500 ? "server_error" : "invalid_prompt");
    write_json_string(out, text_of(refusal->error.message));
    write_json(out, "}");
}

/* Only a response that has ended has a `usage` or a `refusal`. */
static void write_response(const struct responses_writer *writer, const char *status,
                           const struct usage *usage, const struct refusal *refusal,
                           struct buffer *out)
{
    write_spelled_json(out, &writer->opening);
    buffer_printf(out, ",\"status\":\"%s\",\"incomplete_details\":%s,\"output\":[", status,
                  writer->is_cut ? "{\"reason\":\"max_output_tokens\"}" : "null");
    write_spelled_json(out, &writer->items.closed);
    write_json(out, usage ? "],\"usage\":" : "],\"usage\":null");
    if (usage) write_usage(usage, out);
    write_json(out, refusal ? ",\"error\":" : ",\"error\":null");
    if (refusal) write_error(refusal, out);
    write_spelled_json(out, &writer->base.request->repeated_fields);
    write_json(out, "}");
}

static void stream_response(struct responses_writer *writer, const char *event, const char *status,
                            const struct usage *usage, const struct refusal *refusal,
                            struct buffer *out)
{
    items_begin_event(&writer->items, event, out);
    write_json(out, ",\"response\":");
    write_response(writer, status, usage, refusal, out);
    items_end_event(out);
}

static void start_stream(struct responses_writer *writer, struct buffer *out)
{
    if (!writer->base.request->stream || writer->items.event_count > 0) return;
    stream_response(writer, "created", "in_progress", NULL, NULL, out);
    stream_response(writer, "in_progress", "in_progress", NULL, NULL, out);
}

static void write_event(struct writer *base, const struct output_event *event,
                        const struct usage *usage, struct buffer *out)
{
    (void)usage;
    struct responses_writer *writer = writer_of(base);
    start_stream(writer, out);
    if (event->scores && event->section == SECTION_TEXT)
        write_token_scores(base->request, base->model, event->scores,
                           next_json_item(&writer->items.new_logprobs));
    for (size_t i = 0; i < pieces_count(event->pieces); i++)
        items_add_piece(&writer->items, pieces_get(event->pieces, i), out);
    writer->is_cut = event->finish == FINISH_LENGTH;
    base->kept_bytes = sizeof *writer + items_bytes(&writer->items);
}

static void write_end(struct writer *base, const struct usage *usage, struct buffer *out)
{
    struct responses_writer *writer = writer_of(base);
    items_close_last(&writer->items, writer->is_cut, out);
    const char *status = writer->is_cut ? "incomplete" : "completed";
    if (base->request->stream)
        stream_response(writer, status, status, usage, NULL, out);
    else
        write_response(writer, status, usage, NULL, out);
}

static void write_stream_error(struct writer *base, const struct refusal *refusal,
                               struct buffer *out)
{
    start_stream(writer_of(base), out);
    stream_response(writer_of(base), "failed", "failed", NULL, refusal, out);
}

const struct dialect RESPONSES_DIALECT = {
    .read = responses_read,
    .open = open_writer,
    .write_event = write_event,
    .write_end = write_end,
    .write_stream_error = write_stream_error,
    .close = close_writer,
};
