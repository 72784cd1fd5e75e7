#include "model/tokenizer/detokenizer.h"

#include "model/tokenizer/pipeline.h"

struct detokenizer detokenizer_start(const struct tokenizer *tokenizer, bool continues_text)
{
    bool starts_text = tokenizer && !continues_text;
    return (struct detokenizer){
        .tokenizer = tokenizer,
        .is_at_first_token = starts_text,
        .strips_space = starts_text && tokenizer->decoder.strips_space,
    };
}

/* Strips and counts the characters that were just written, from `start` on. */
static void accept_text(struct detokenizer *detokenizer, struct buffer *out, size_t start)
{
    if (out->length == start) return;
    if (detokenizer->strips_space && out->data[start] == ' ')
        memmove(out->data + start, out->data + start + 1, --out->length - start);
    detokenizer->strips_space = false;
    detokenizer->characters +=
        utf8_count_characters((struct text){out->data + start, out->length - start});
}

static void extend_run(struct detokenizer *detokenizer, uint8_t byte, struct buffer *out)
{
    struct byte_run *run = &detokenizer->run;
    run->length++;
    if (run->pending_count == sizeof run->pending) return;
    run->pending[run->pending_count++] = byte;
    struct text pending = {(const char *)run->pending, run->pending_count};
    if (!utf8_is_valid(pending)) return;
    size_t start = out->length, characters_before = detokenizer->characters;
    buffer_append_text(out, pending);
    accept_text(detokenizer, out, start);
    run->text_bytes += out->length - start;
    run->text_characters += detokenizer->characters - characters_before;
    run->pending_count = 0;
}

/* Returns the offset from which `out` is new. */
static size_t end_run(struct detokenizer *detokenizer, struct buffer *out)
{
    struct byte_run run = detokenizer->run;
    detokenizer->run = (struct byte_run){0};
    if (run.pending_count == 0) return out->length;
    detokenizer->characters -= run.text_characters;
    out->length -= run.text_bytes;
    size_t start = out->length;
    for (size_t i = 0; i < run.length; i++)
        buffer_append_text(out, text_of(UTF8_REPLACEMENT));
    accept_text(detokenizer, out, start);
    return start;
}

static void write_token(struct detokenizer *detokenizer, uint32_t id, struct buffer *out)
{
    const struct tokenizer *tokenizer = detokenizer->tokenizer;
    const struct decoder *decoder = &tokenizer->decoder;
    size_t start = out->length;
    if (detokenizer->is_at_first_token && decoder->first_token_drops_marks)
        replacement_apply(&(struct replacement){.from = decoder->unmark.from},
                          vocabulary_key(&tokenizer->vocabulary, id), out);
    else
        utf8_decode(&detokenizer->utf8, tokenizer_bytes(tokenizer, id), out);
    accept_text(detokenizer, out, start);
}

size_t detokenizer_next(struct detokenizer *detokenizer, uint32_t id, struct buffer *out)
{
    const struct tokenizer *tokenizer = detokenizer->tokenizer;
    struct text bytes = tokenizer ? tokenizer_bytes(tokenizer, id) : text_of("");
    size_t start = out->length;
    detokenizer->token_offset = detokenizer->characters;
    if (bytes.length == 0) return start;
    if (tokenizer->vocabulary.tokens[id].is_fallback_byte) {
        extend_run(detokenizer, bytes.data[0], out);
    } else {
        start = end_run(detokenizer, out);
        detokenizer->token_offset = detokenizer->characters;
        write_token(detokenizer, id, out);
    }
    detokenizer->is_at_first_token = false;
    return start;
}

size_t detokenizer_finish(struct detokenizer *detokenizer, struct buffer *out)
{
    size_t start = end_run(detokenizer, out), end = out->length;
    utf8_finish(&detokenizer->utf8, out);
    accept_text(detokenizer, out, end);
    return start;
}
