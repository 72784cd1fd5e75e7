/* Spells the choices of POST /v1/chat/completions. */
#include <inttypes.h>

#include "server/api/chat/chat.h"
#include "server/api/choices_writer.h"
#include "server/api/json_writer.h"
#include "server/api/token_json.h"

enum {
    COLUMN_REASONING = FIRST_OWN_COLUMN,
    COLUMN_CALLS, /* the last of them is open, inside the string of its arguments */
    COLUMN_LOGPROBS,
};

static const char END_OF_CALL[] = "\"}}";

static void note_call(const struct request *request, uint32_t choice, struct text name,
                      struct draft *draft)
{
    struct buffer *calls = &draft->columns[COLUMN_CALLS];
    if (calls->length > 0) buffer_printf(calls, "%s,", END_OF_CALL);
    write_json(calls, "{");
    if (request->stream) buffer_printf(calls, "\"index\":%u,", draft->call_count);
    buffer_printf(calls,
                  "\"id\":\"call_%016" PRIx64 "\",\"type\":\"function\",\"function\":{\"name\":",
                  request_item_id(request, choice, draft->call_count++));
    write_json_string(calls, name);
    write_json(calls, ",\"arguments\":\"");
}

static void note_arguments(struct text arguments, struct draft *draft)
{
    struct buffer *calls = &draft->columns[COLUMN_CALLS];
    if (calls->length == 0)
        buffer_printf(calls, "{\"index\":%u,\"function\":{\"arguments\":\"", draft->call_count - 1);
    write_json_characters(calls, arguments);
}

static void note_event(const struct choices_writer *writer, const struct output_event *event,
                       struct draft *draft)
{
    for (size_t i = 0; i < pieces_count(event->pieces); i++) {
        struct piece piece = pieces_get(event->pieces, i);
        draft->has_said_something = true;
        if (piece.kind == PIECE_TEXT)
            write_json_characters(&draft->columns[COLUMN_TEXT], piece.text);
        else if (piece.kind == PIECE_REASONING)
            write_json_characters(&draft->columns[COLUMN_REASONING], piece.text);
        else if (piece.kind == PIECE_CALL)
            note_call(writer->base.request, event->choice, piece.text, draft);
        else if (piece.kind == PIECE_ARGUMENTS)
            note_arguments(piece.text, draft);
    }
    if (event->scores)
        write_token_scores(writer->base.request, writer->base.model, event->scores,
                           draft_next_item(draft, COLUMN_LOGPROBS));
}

/* Starts a member of the object that opened at `start`. */
static void write_key(const char *key, size_t start, struct buffer *out)
{
    buffer_printf(out, "%s\"%s\":", out->length > start ? "," : "", key);
}

static void write_text_member(const struct draft *draft, const char *key, int column, size_t start,
                              struct buffer *out)
{
    write_key(key, start, out);
    draft_write_column(draft, "\"", column, out);
    write_json(out, "\"");
}

static void write_message(const struct draft *draft, bool is_delta, struct buffer *out)
{
    write_json(out, is_delta ? ",\"delta\":{" : ",\"message\":{");
    size_t start = out->length;
    if (!draft->has_been_written) write_json(out, "\"role\":\"assistant\"");
    bool is_empty_reply = draft->finish != FINISH_NONE && !draft->has_said_something;
    if (draft->columns[COLUMN_TEXT].length > 0 || is_empty_reply)
        write_text_member(draft, "content", COLUMN_TEXT, start, out);
    else if (!is_delta)
        write_json(out, ",\"content\":null");
    if (draft->columns[COLUMN_REASONING].length > 0) {
        write_text_member(draft, "reasoning", COLUMN_REASONING, start, out);
        write_text_member(draft, "reasoning_content", COLUMN_REASONING, start, out);
    }
    if (draft->columns[COLUMN_CALLS].length > 0) {
        write_key("tool_calls", start, out);
        draft_write_column(draft, "[", COLUMN_CALLS, out);
        buffer_printf(out, "%s]", END_OF_CALL);
    }
    write_json(out, "}");
}

static void write_members(const struct choices_writer *writer, uint32_t choice, struct buffer *out)
{
    const struct draft *draft = &writer->drafts[choice];
    write_message(draft, writer->base.request->stream, out);
    if (writer->base.request->wants_logprobs) {
        draft_write_column(draft, ",\"logprobs\":{\"content\":[", COLUMN_LOGPROBS, out);
        write_json(out, "]}");
    } else {
        write_json(out, ",\"logprobs\":null");
    }
}

static struct writer *open_writer(const struct request *request, const struct served_model *model,
                                  const char *request_id)
{
    static const struct choice_style STYLE = {
        .id_prefix = "chatcmpl",
        .object = "chat.completion",
        .chunk_object = "chat.completion.chunk",
        .is_chat = true,
        .note_event = note_event,
        .write_members = write_members,
    };
    return choices_writer_open(&STYLE, request, model, request_id);
}

const struct dialect CHAT_DIALECT = {
    .read = chat_read,
    .open = open_writer,
    .write_event = choices_writer_write_event,
    .write_end = choices_writer_write_end,
    .write_stream_error = choices_writer_write_stream_error,
    .close = choices_writer_close,
};
