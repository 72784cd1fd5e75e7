/* What the replies of completions and of chat share: an object with a list of choices and the
 * usage, sent whole or as a chunk for each event. A dialect says how a choice is spelled. */
#pragma once

#include "server/api/dialect.h"

/* A choice is written column by column. Each holds JSON, without the brackets or quotes. A dialect
 * numbers its own from FIRST_OWN_COLUMN. */
enum { COLUMN_TEXT, COLUMN_TOKEN_IDS, COLUMN_STOP_REASON, FIRST_OWN_COLUMN, COLUMN_COUNT = 7 };

/* What has not been written of a choice. */
struct draft {
    struct buffer columns[COLUMN_COUNT];
    enum finish_reason finish;
    uint32_t call_count;
    bool ends_in_calls, has_been_written, has_said_something;
};

/* The JSON that all the choices of a prompt share. It and the columns are spelled as events come,
 * so that the end of a large reply, which holds up the loop, only copies. */
struct spelled_prompt {
    struct buffer echo, ids;
    bool is_ready;
};

struct choices_writer {
    struct writer base;
    const struct choice_style *style;
    struct buffer opening; /* the same for every chunk, up to the first choice */
    struct spelled_prompt *prompts;
    uint32_t introduced_count; /* of a chat's choices */
    struct draft drafts[];
};

struct choice_style {
    const char *id_prefix, *object, *chunk_object;
    /* A chat counts reasoning, gives the prompt's ids once, sends no chunk that says nothing, and
     * introduces its choices in order, as clients use their indexes as positions. */
    bool is_chat;
    void (*note_event)(const struct choices_writer *writer, const struct output_event *event,
                       struct draft *draft);
    /* The members after "index", each with a comma before it. */
    void (*write_members)(const struct choices_writer *writer, uint32_t choice, struct buffer *out);
};

struct writer *choices_writer_open(const struct choice_style *style, const struct request *request,
                                   const struct served_model *model, const char *request_id);
/* For a `struct dialect`. */
void choices_writer_write_event(struct writer *base, const struct output_event *event,
                                const struct usage *usage, struct buffer *out);
void choices_writer_write_end(struct writer *base, const struct usage *usage, struct buffer *out);
void choices_writer_write_stream_error(struct writer *base, const struct refusal *refusal,
                                       struct buffer *out);
void choices_writer_close(struct writer *base);

static inline struct spelled_prompt *spelled_prompt_of(const struct choices_writer *writer,
                                                       uint32_t choice)
{
    return &writer->prompts[choice / writer->base.request->choices_per_prompt];
}

/* The column, ready for one more item. */
struct buffer *draft_next_item(struct draft *draft, int column);
void draft_write_column(const struct draft *draft, const char *before, int column,
                        struct buffer *out);
