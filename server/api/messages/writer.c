/* Spells the reply to POST /v1/messages: a list of blocks, of which one at a time is open. */
#include <inttypes.h>
#include <stdlib.h>

#include "server/api/json_writer.h"
#include "server/api/messages/messages.h"

/* Some clients send thinking back only if it has a signature. Ours is not checked. */
#define SIGNATURE "\"signature\":\"unsigned\""

struct block_style {
    const char *opening;     /* of the block, up to its text */
    const char *delta_start; /* likewise of a delta */
};

static const struct block_style STYLES[] = {
    [PIECE_TEXT] = {"{\"type\":\"text\",\"text\":", "{\"type\":\"text_delta\",\"text\":"},
    [PIECE_REASONING] = {"{\"type\":\"thinking\"," SIGNATURE ",\"thinking\":",
                         "{\"type\":\"thinking_delta\",\"thinking\":"},
    [PIECE_CALL] = {"{\"type\":\"tool_use\",", "{\"type\":\"input_json_delta\",\"partial_json\":"},
};

struct messages_writer {
    struct writer base;
    struct buffer opening; /* of the message, up to its first block */
    struct buffer blocks;  /* of a reply that is not streamed */
    struct buffer text;    /* of the open block, in such a reply */
    /* A call is held until it is whole, since its input can only be an object. */
    struct buffer call_name, call_input;
    struct buffer stop; /* the members that say why the reply ended */
    uint32_t block_count;
    enum piece_kind open_kind;
    bool has_started, has_open_block, has_tool_use;
};

static struct messages_writer *writer_of(struct writer *base)
{
    return CONTAINER_OF(base, struct messages_writer, base);
}

static void close_writer(struct writer *base)
{
    struct messages_writer *writer = writer_of(base);
    buffer_free(&writer->opening);
    buffer_free(&writer->blocks);
    buffer_free(&writer->text);
    buffer_free(&writer->call_name);
    buffer_free(&writer->call_input);
    buffer_free(&writer->stop);
    free(writer);
}

static struct writer *open_writer(const struct request *request, const struct served_model *model,
                                  const char *request_id)
{
    struct messages_writer *writer = calloc(1, sizeof *writer);
    if (!writer) return NULL;
    writer->base = (struct writer){request, model, sizeof *writer};
    buffer_printf(
        &writer->opening,
        "{\"id\":\"msg_%s\",\"type\":\"message\",\"role\":\"assistant\",\"model\":", request_id);
    write_json_string(&writer->opening, served_model_name(model));
    write_json(&writer->opening, ",\"content\":[");
    return &writer->base;
}

/* Events */

static void begin_event(const char *type, struct buffer *out)
{
    buffer_printf(out, "event: %s\ndata: {\"type\":\"%s\"", type, type);
}

static void end_event(struct buffer *out)
{
    write_json(out, "}\n\n");
}

static void begin_block_event(const struct messages_writer *writer, const char *type,
                              struct buffer *out)
{
    begin_event(type, out);
    buffer_printf(out, ",\"index\":%u", writer->block_count - 1);
}

/* Here `input_tokens` are only those that the cache did not have. */
static void write_usage(const struct usage *usage, struct buffer *out)
{
    buffer_printf(out,
                  ",\"usage\":{\"input_tokens\":%" PRIu64 ",\"cache_read_input_tokens\":%" PRIu64
                  ",\"cache_creation_input_tokens\":0,\"output_tokens\":%" PRIu64 "}",
                  usage->prompt_tokens - usage->cached_tokens, usage->cached_tokens,
                  usage->completion_tokens);
}

static void start_stream(struct messages_writer *writer, const struct usage *usage,
                         struct buffer *out)
{
    writer->has_started = true;
    begin_event("message_start", out);
    write_json(out, ",\"message\":");
    write_spelled_json(out, &writer->opening);
    write_json(out, "],\"stop_reason\":null,\"stop_sequence\":null");
    write_usage(usage, out);
    write_json(out, "}");
    end_event(out);
}

static void stream_delta(const struct messages_writer *writer, struct text text, struct buffer *out)
{
    begin_block_event(writer, "content_block_delta", out);
    buffer_printf(out, ",\"delta\":%s", STYLES[writer->open_kind].delta_start);
    write_json_string(out, text);
    write_json(out, "}");
    end_event(out);
}

/* Blocks */

static void close_block(struct messages_writer *writer, struct buffer *out)
{
    if (!writer->has_open_block) return;
    writer->has_open_block = false;
    if (!writer->base.request->stream) {
        if (writer->open_kind == PIECE_CALL)
            write_spelled_json(&writer->blocks, &writer->text);
        else
            write_json_string(&writer->blocks, buffer_text(&writer->text));
        write_json(&writer->blocks, "}");
        out->failed |= writer->text.failed;
        buffer_free(&writer->text);
        return;
    }
    if (writer->open_kind == PIECE_REASONING) {
        begin_block_event(writer, "content_block_delta", out);
        write_json(out, ",\"delta\":{\"type\":\"signature_delta\"," SIGNATURE "}");
        end_event(out);
    }
    begin_block_event(writer, "content_block_stop", out);
    end_event(out);
}

/* Up to its text or input. */
static void write_block_opening(const struct messages_writer *writer, struct piece piece,
                                struct buffer *out)
{
    write_json(out, STYLES[piece.kind].opening);
    if (piece.kind != PIECE_CALL) return;
    buffer_printf(out, "\"id\":\"toolu_%016" PRIx64 "\",\"name\":",
                  request_item_id(writer->base.request, 0, writer->block_count));
    write_json_string(out, piece.text);
    write_json(out, ",\"input\":");
}

static void open_block(struct messages_writer *writer, struct piece piece, struct buffer *out)
{
    close_block(writer, out);
    writer->has_open_block = true;
    writer->open_kind = piece.kind;
    writer->block_count++;
    if (!writer->base.request->stream) {
        write_block_opening(writer, piece, next_json_item(&writer->blocks));
        return;
    }
    begin_block_event(writer, "content_block_start", out);
    write_json(out, ",\"content_block\":");
    write_block_opening(writer, piece, out);
    write_json(out, piece.kind == PIECE_CALL ? "{}}" : "\"\"}");
    end_event(out);
}

static void add_to_block(struct messages_writer *writer, struct text text, struct buffer *out)
{
    if (writer->base.request->stream)
        stream_delta(writer, text, out);
    else
        buffer_append_text(&writer->text, text);
}

static void add_text(struct messages_writer *writer, struct piece piece, struct buffer *out)
{
    if (!writer->has_open_block || writer->open_kind != piece.kind) open_block(writer, piece, out);
    add_to_block(writer, piece.text, out);
}

enum call_ending { CALL_IS_WHOLE, CALL_IS_CUT, CALL_IS_MALFORMED };

static void end_call(struct messages_writer *writer, enum call_ending ending, struct buffer *out)
{
    out->failed |= writer->call_name.failed || writer->call_input.failed;
    if (writer->call_name.length == 0) return;
    struct text input = buffer_text(&writer->call_input);
    if (ending == CALL_IS_MALFORMED) {
        add_text(writer, (struct piece){PIECE_TEXT, input}, out);
    } else {
        open_block(writer, (struct piece){PIECE_CALL, buffer_text(&writer->call_name)}, out);
        add_to_block(writer, ending == CALL_IS_WHOLE ? input : text_of("{}"), out);
        close_block(writer, out);
        writer->has_tool_use = true;
    }
    buffer_free(&writer->call_name);
    buffer_free(&writer->call_input);
}

static void add_piece(struct messages_writer *writer, struct piece piece, struct buffer *out)
{
    if (piece.kind == PIECE_ARGUMENTS) {
        buffer_append_text(&writer->call_input, piece.text);
        if (!writer->base.request->stream) return;
        begin_event("ping", out); /* the model is at work */
        end_event(out);
        return;
    }
    end_call(writer, piece.kind == PIECE_CALL_END ? CALL_IS_WHOLE : CALL_IS_MALFORMED, out);
    if (piece.kind == PIECE_CALL)
        buffer_append_text(&writer->call_name, piece.text);
    else if (piece.kind != PIECE_CALL_END)
        add_text(writer, piece, out);
}

static void note_stop(struct messages_writer *writer, const struct output_event *event)
{
    bool has_sequence = event->stop_string.length > 0 && !writer->has_tool_use;
    buffer_printf(&writer->stop, "\"stop_reason\":\"%s\",\"stop_sequence\":",
                  event->finish == FINISH_LENGTH ? "max_tokens"
                  : writer->has_tool_use         ? "tool_use"
                  : has_sequence                 ? "stop_sequence"
                                                 : "end_turn");
    if (has_sequence)
        write_json_string(&writer->stop, event->stop_string);
    else
        write_json(&writer->stop, "null");
}

static void write_event(struct writer *base, const struct output_event *event,
                        const struct usage *usage, struct buffer *out)
{
    struct messages_writer *writer = writer_of(base);
    if (base->request->stream && !writer->has_started) start_stream(writer, usage, out);
    for (size_t i = 0; i < pieces_count(event->pieces); i++)
        add_piece(writer, pieces_get(event->pieces, i), out);
    if (event->finish != FINISH_NONE) {
        end_call(writer, event->finish == FINISH_LENGTH ? CALL_IS_CUT : CALL_IS_MALFORMED, out);
        note_stop(writer, event);
    }
    base->kept_bytes =
        sizeof *writer + writer->blocks.length + writer->text.length + writer->call_input.length;
}

static void write_end(struct writer *base, const struct usage *usage, struct buffer *out)
{
    struct messages_writer *writer = writer_of(base);
    close_block(writer, out);
    if (!base->request->stream) {
        write_spelled_json(out, &writer->opening);
        write_spelled_json(out, &writer->blocks);
        write_json(out, "],");
        write_spelled_json(out, &writer->stop);
        write_usage(usage, out);
        write_json(out, "}");
        return;
    }
    begin_event("message_delta", out);
    write_json(out, ",\"delta\":{");
    write_spelled_json(out, &writer->stop);
    write_json(out, "}");
    write_usage(usage, out);
    end_event(out);
    begin_event("message_stop", out);
    end_event(out);
}

static void write_stream_error(struct writer *base, const struct refusal *refusal,
                               struct buffer *out)
{
    (void)base;
    write_json(out, "event: error\ndata: ");
    messages_write_refusal(refusal, out);
    write_json(out, "\n\n");
}

const struct dialect MESSAGES_DIALECT = {
    .read = messages_read,
    .open = open_writer,
    .write_event = write_event,
    .write_end = write_end,
    .write_stream_error = write_stream_error,
    .close = close_writer,
};
