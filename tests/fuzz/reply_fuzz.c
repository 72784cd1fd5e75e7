/* Parses what a model might write. The first byte chooses the plan. In the rest, a byte from 0xf0
 * up is a marker's token. */
#include <ctype.h>

#include "base/check.h"
#include "base/utf8.h"
#include "model/chat/reply/parser.h"
#include "tests/fuzz/fuzz.h"

enum { FIRST_MARKER_BYTE = 0xf0 };

enum plan_bit {
    HAS_TOKENS = 1 << 2,
    HAS_FUNCTIONS = 1 << 3,
    ANSWERS_IN_JSON = 1 << 4,
    IS_CUT = 1 << 5,
    FIRST_START_BIT = 1 << 6,
};

static struct reply_form form_of(uint8_t bits)
{
    static const char *const TAGS[] = {"<think>", "</think>", "<tool_call>", "</tool_call>"};
    struct reply_form form = {.calls = bits % HAS_TOKENS};
    form.has_think_tags = !reply_form_is_harmony(&form);
    for (uint32_t kind = 0; kind < MARKER_COUNT; kind++) {
        if (form.has_think_tags && kind < COUNT_OF(TAGS))
            form.markers[kind] = (struct marker){text_of(TAGS[kind]),
                                                 bits & HAS_TOKENS ? kind : MARKER_HAS_NO_TOKEN};
        if (!form.has_think_tags && kind >= MARKER_START)
            form.markers[kind] = (struct marker){text_of("<|marker|>"), kind};
    }
    return form;
}

/* As the detokenizer would: valid UTF-8 alone. Appends all that was written to `written`. */
static void feed(struct reply_parser *parser, struct text input, struct buffer *written,
                 struct pieces *out)
{
    struct utf8_decoder decoder = {0};
    for (size_t i = 0; i < input.length; i++) {
        uint8_t byte = input.data[i];
        enum marker_kind kind = byte < FIRST_MARKER_BYTE
                                    ? MARKER_COUNT
                                    : reply_parser_marker_of(parser, byte - FIRST_MARKER_BYTE);
        size_t start = written->length;
        if (kind == MARKER_COUNT) utf8_decode(&decoder, (struct text){input.data + i, 1}, written);
        struct text all = buffer_text(written);
        reply_parser_add_text(parser, (struct text){all.data + start, all.length - start}, out);
        if (kind == MARKER_COUNT) continue;
        buffer_append_text(written, parser->form->markers[kind].text);
        reply_parser_add_marker(parser, kind, out);
    }
}

static bool is_json_object(struct text text)
{
    json_t *value =
        json_loadb(text.data, text.length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    bool is_object = json_is_object(value);
    json_decref(value);
    return is_object;
}

/* Returns whether there are calls. */
static bool check_order(const struct pieces *pieces)
{
    bool has_calls = false;
    struct piece last = {.kind = PIECE_TEXT};
    for (size_t i = 0; i < pieces_count(pieces); i++) {
        struct piece piece = pieces_get(pieces, i);
        CHECK(utf8_is_valid(piece.text));
        CHECK((piece.text.length == 0) == (piece.kind == PIECE_CALL_END));
        if (piece.kind == PIECE_ARGUMENTS) CHECK(last.kind == PIECE_CALL);
        if (piece.kind == PIECE_CALL_END)
            CHECK(last.kind == PIECE_ARGUMENTS && is_json_object(last.text));
        has_calls |= piece.kind == PIECE_CALL;
        last = piece;
    }
    return has_calls;
}

static size_t count_visible(struct text text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += !isspace((unsigned char)text.data[i]);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) return 0;
    struct reply_form form = form_of(data[0]);
    struct reply_plan plan = {
        .form = &form,
        .start = MIN(data[0] / FIRST_START_BIT, REPLY_STARTS_IN_ANSWER),
        .functions = data[0] & HAS_FUNCTIONS ? json_pack("{s{}}", "f") : NULL,
        .answers_in_json = data[0] & ANSWERS_IN_JSON,
    };
    struct reply_parser parser = reply_parser_start(&plan);
    struct buffer written = {0};
    struct pieces pieces = {0};
    feed(&parser, (struct text){(const char *)data + 1, size - 1}, &written, &pieces);
    reply_parser_finish(&parser, data[0] & IS_CUT, &pieces);

    bool has_calls = check_order(&pieces);
    CHECK(plan.functions || !has_calls);
    /* With no call, whole or cut, nothing is lost but the tags around the reasoning. */
    if (form.has_think_tags && !has_calls && !(data[0] & IS_CUT))
        CHECK(count_visible(buffer_text(&written)) - count_visible(buffer_text(&pieces.bytes)) <=
              strlen("<think></think>"));

    pieces_free(&pieces);
    buffer_free(&written);
    reply_parser_free(&parser);
    json_decref(plan.functions);
    return 0;
}
