#include "server/api/responses/items.h"

#include <inttypes.h>

#include "base/json_parse.h"
#include "server/api/json_writer.h"
#include "server/api/responses/tools.h"

struct item_style {
    const char *type, *id_prefix;
    const char *text_key;
    const char *delta_event, *done_event;
    const char *part_type; /* if its text is in a content part */
};

static const struct item_style STYLES[] = {
    [ITEM_MESSAGE] = {"message", "msg", "text", "output_text.delta", "output_text.done",
                      "output_text"},
    [ITEM_REASONING] = {"reasoning", "rs", "text", "reasoning_text.delta", "reasoning_text.done",
                        "reasoning_text"},
    [ITEM_FUNCTION_CALL] = {"function_call", "fc", "arguments", "function_call_arguments.delta",
                            "function_call_arguments.done", NULL},
    [ITEM_CUSTOM_CALL] = {"custom_tool_call", "ctc", "input", "custom_tool_call_input.delta",
                          "custom_tool_call_input.done", NULL},
};

struct items items_start(const struct request *request)
{
    return (struct items){.request = request, .open = ITEM_NONE};
}

static void forget_open_item(struct items *items)
{
    buffer_free(&items->identity);
    buffer_free(&items->text);
    buffer_free(&items->logprobs);
    items->open = ITEM_NONE;
}

void items_free(struct items *items)
{
    forget_open_item(items);
    buffer_free(&items->closed);
    buffer_free(&items->new_logprobs);
}

size_t items_bytes(const struct items *items)
{
    return items->closed.length + items->text.length + items->logprobs.length +
           items->new_logprobs.length;
}

/* The open item as JSON */

static uint64_t open_id(const struct items *items)
{
    return request_item_id(items->request, 0, items->closed_count);
}

static void write_id(const struct items *items, const char *key, struct buffer *out)
{
    buffer_printf(out, ",\"%s\":\"%s_%016" PRIx64 "\"", key, STYLES[items->open].id_prefix,
                  open_id(items));
}

static void write_text(const struct items *items, const char *key, struct text text,
                       const struct buffer *logprobs, struct buffer *out)
{
    buffer_printf(out, ",\"%s\":", key);
    write_json_string(out, text);
    if (items->open != ITEM_MESSAGE) return;
    write_json(out, ",\"logprobs\":[");
    write_spelled_json(out, logprobs);
    write_json(out, "]");
}

static void write_whole_text(const struct items *items, struct buffer *out)
{
    write_text(items, STYLES[items->open].text_key, buffer_text(&items->text), &items->logprobs,
               out);
    out->failed |= items->text.failed;
}

static void write_part(const struct items *items, struct buffer *out)
{
    buffer_printf(out, "{\"type\":\"%s\"", STYLES[items->open].part_type);
    write_whole_text(items, out);
    write_json(out, items->open == ITEM_MESSAGE ? ",\"annotations\":[]}" : "}");
}

static void write_item(const struct items *items, const char *status, struct buffer *out)
{
    buffer_printf(out, "{\"type\":\"%s\",\"status\":\"%s\"", STYLES[items->open].type, status);
    write_id(items, "id", out);
    if (STYLES[items->open].part_type) {
        write_json(out,
                   items->open == ITEM_MESSAGE ? ",\"role\":\"assistant\"" : ",\"summary\":[]");
        write_json(out, ",\"content\":[");
        if (items->text.length > 0) write_part(items, out);
        write_json(out, "]");
    } else {
        write_spelled_json(out, &items->identity);
        write_whole_text(items, out);
    }
    write_json(out, "}");
}

/* Events */

void items_begin_event(struct items *items, const char *name, struct buffer *out)
{
    buffer_printf(
        out, "event: response.%s\ndata: {\"type\":\"response.%s\",\"sequence_number\":%" PRIu64,
        name, name, items->event_count++);
}

void items_end_event(struct buffer *out)
{
    write_json(out, "}\n\n");
}

static void stream_item(struct items *items, const char *name, const char *status,
                        struct buffer *out)
{
    items_begin_event(items, name, out);
    buffer_printf(out, ",\"output_index\":%u,\"item\":", items->closed_count);
    write_item(items, status, out);
    items_end_event(out);
}

static void begin_text_event(struct items *items, const char *name, struct buffer *out)
{
    items_begin_event(items, name, out);
    write_id(items, "item_id", out);
    buffer_printf(out, ",\"output_index\":%u", items->closed_count);
    if (STYLES[items->open].part_type) write_json(out, ",\"content_index\":0");
}

static void stream_part(struct items *items, const char *name, struct buffer *out)
{
    if (!STYLES[items->open].part_type) return;
    begin_text_event(items, name, out);
    write_json(out, ",\"part\":");
    write_part(items, out);
    items_end_event(out);
}

static void stream_delta(struct items *items, struct text text, struct buffer *out)
{
    if (!items->request->stream) return;
    begin_text_event(items, STYLES[items->open].delta_event, out);
    write_text(items, "delta", text, &items->new_logprobs, out);
    items_end_event(out);
}

/* Opening and closing */

/* Turns a custom tool's arguments into its text. They stay as they are if they do not hold one. */
static void unwrap_custom_input(struct items *items)
{
    json_t *arguments = json_parse(buffer_text(&items->text), &(json_error_t){0});
    const json_t *input = field(arguments, CUSTOM_TOOL_PARAMETER);
    if (json_is_string(input)) {
        items->text.length = 0;
        buffer_append_text(&items->text, json_text(input));
    }
    json_decref(arguments);
}

static void close_item(struct items *items, bool is_whole, struct buffer *out)
{
    if (items->open == ITEM_NONE) return;
    const char *status = is_whole ? "completed" : "incomplete";
    if (items->open == ITEM_CUSTOM_CALL) {
        unwrap_custom_input(items);
        stream_delta(items, buffer_text(&items->text), out);
    }
    if (items->request->stream) {
        begin_text_event(items, STYLES[items->open].done_event, out);
        write_spelled_json(out, &items->identity);
        write_whole_text(items, out);
        items_end_event(out);
        stream_part(items, "content_part.done", out);
        stream_item(items, "output_item.done", status, out);
    }
    write_item(items, status, next_json_item(&items->closed));
    items->closed_count++;
    forget_open_item(items);
}

/* A call is whole only by its PIECE_CALL_END. */
void items_close_last(struct items *items, bool is_cut, struct buffer *out)
{
    close_item(items, !is_cut && (items->open == ITEM_MESSAGE || items->open == ITEM_REASONING),
               out);
}

static void open_item(struct items *items, enum item_kind kind, struct buffer *out)
{
    items->open = kind;
    if (!items->request->stream) return;
    stream_item(items, "output_item.added", "in_progress", out);
    stream_part(items, "content_part.added", out);
}

static void open_call(struct items *items, struct text function, struct buffer *out)
{
    items_close_last(items, false, out);
    const json_t *origin =
        json_object_getn(items->request->tool_origins, function.data, function.length);
    struct buffer *identity = &items->identity;
    buffer_printf(identity, ",\"call_id\":\"call_%016" PRIx64 "\",\"name\":", open_id(items));
    write_json_string(identity, origin ? field_text(origin, "name") : function);
    if (field(origin, "namespace")) {
        write_json(identity, ",\"namespace\":");
        write_json_string(identity, field_text(origin, "namespace"));
    }
    open_item(items, has_type(origin, "custom") ? ITEM_CUSTOM_CALL : ITEM_FUNCTION_CALL, out);
}

static void add_text(struct items *items, struct text text, struct buffer *out)
{
    buffer_append_text(&items->text, text);
    /* An empty delta shows that the model is at work. */
    stream_delta(items, items->open == ITEM_CUSTOM_CALL ? text_of("") : text, out);
    if (items->open == ITEM_MESSAGE && items->new_logprobs.length > 0)
        write_spelled_json(next_json_item(&items->logprobs), &items->new_logprobs);
    items->new_logprobs.length = 0;
}

void items_add_piece(struct items *items, struct piece piece, struct buffer *out)
{
    enum item_kind kind = piece.kind == PIECE_TEXT ? ITEM_MESSAGE : ITEM_REASONING;
    if (piece.kind == PIECE_CALL) {
        open_call(items, piece.text, out);
        return;
    }
    if (piece.kind == PIECE_CALL_END) {
        close_item(items, true, out);
        return;
    }
    if (piece.kind != PIECE_ARGUMENTS && items->open != kind) {
        items_close_last(items, false, out);
        open_item(items, kind, out);
    }
    add_text(items, piece.text, out);
}
