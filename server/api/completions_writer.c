/* Spells the choices of POST /v1/completions. */
#include "server/api/choices_writer.h"
#include "server/api/completions.h"
#include "server/api/json_writer.h"
#include "server/api/token_json.h"

enum {
    COLUMN_TOKENS = FIRST_OWN_COLUMN,
    COLUMN_TOKEN_LOGPROBS,
    COLUMN_TOP_LOGPROBS,
    COLUMN_TEXT_OFFSETS,
};

/* The best tokens and then the chosen one. A name comes once, so that a worse token that is spelled
 * the same cannot overwrite a better one in the client's map. */
static void write_top_logprobs(const struct writer *writer, const struct token_result *scores,
                               struct buffer *out)
{
    uint32_t top_count = writer->request->top_count;
    struct text names[MAX_TOP_LOGPROBS + 1];
    for (uint32_t i = 0; i <= top_count; i++) {
        const struct token_logprob *entry = i < top_count ? &scores->top[i] : &scores->chosen;
        names[i] = token_name_bytes(writer->request, writer->model, entry->token);
        bool is_repeat = false;
        for (uint32_t j = 0; j < i && !is_repeat; j++)
            is_repeat = scores->top[j].token == entry->token ||
                        (names[i].length > 0 && text_equal(names[i], names[j]));
        if (is_repeat) continue;
        write_json(out, i == 0 ? "{" : ",");
        write_token_name(writer->request, writer->model, entry->token, out);
        write_json(out, ":");
        write_json_logprob(out, entry->logprob);
    }
    write_json(out, "}");
}

static void note_logprobs(const struct writer *writer, const struct output_event *event,
                          struct draft *draft)
{
    write_token_name(writer->request, writer->model, event->token,
                     draft_next_item(draft, COLUMN_TOKENS));
    write_json_count(draft_next_item(draft, COLUMN_TEXT_OFFSETS), event->text_offset);
    struct buffer *logprobs = draft_next_item(draft, COLUMN_TOKEN_LOGPROBS);
    struct buffer *tops = draft_next_item(draft, COLUMN_TOP_LOGPROBS);
    if (event->scores) {
        write_json_logprob(logprobs, event->scores->chosen.logprob);
        write_top_logprobs(writer, event->scores, tops);
    } else {
        write_json(logprobs, "null");
        write_json(tops, "null");
    }
}

static void note_event(const struct choices_writer *writer, const struct output_event *event,
                       struct draft *draft)
{
    if (event->role != ROLE_PROMPT_START)
        write_json_characters(&draft->columns[COLUMN_TEXT], event->text);
    if (writer->base.request->wants_logprobs && event->role != ROLE_NO_TOKEN)
        note_logprobs(&writer->base, event, draft);
}

static void write_members(const struct choices_writer *writer, uint32_t choice, struct buffer *out)
{
    const struct draft *draft = &writer->drafts[choice];
    write_json(out, ",\"text\":\"");
    if (!draft->has_been_written) write_spelled_json(out, &spelled_prompt_of(writer, choice)->echo);
    draft_write_column(draft, "", COLUMN_TEXT, out);
    if (!writer->base.request->wants_logprobs) {
        write_json(out, "\",\"logprobs\":null");
        return;
    }
    draft_write_column(draft, "\",\"logprobs\":{\"tokens\":[", COLUMN_TOKENS, out);
    draft_write_column(draft, "],\"token_logprobs\":[", COLUMN_TOKEN_LOGPROBS, out);
    draft_write_column(draft, "],\"top_logprobs\":[", COLUMN_TOP_LOGPROBS, out);
    draft_write_column(draft, "],\"text_offset\":[", COLUMN_TEXT_OFFSETS, out);
    write_json(out, "]}");
}

static struct writer *open_writer(const struct request *request, const struct served_model *model,
                                  const char *request_id)
{
    static const struct choice_style STYLE = {
        .id_prefix = "cmpl",
        .object = "text_completion",
        .chunk_object = "text_completion",
        .note_event = note_event,
        .write_members = write_members,
    };
    return choices_writer_open(&STYLE, request, model, request_id);
}

const struct dialect COMPLETIONS_DIALECT = {
    .read = completions_read,
    .open = open_writer,
    .write_event = choices_writer_write_event,
    .write_end = choices_writer_write_end,
    .write_stream_error = choices_writer_write_stream_error,
    .close = choices_writer_close,
};
