/* Splits what a model writes into reasoning, text and tool calls. It never fails on what it reads:
 * what is malformed becomes text. The pieces do not depend on how the text is cut up. */
#pragma once

#include "model/chat/reply/harmony_parser.h"
#include "model/chat/reply/tagged_parser.h"

struct reply_parser {
    const struct reply_form *form;
    union {
        struct harmony_parser harmony;
        struct tagged_parser tagged;
    };
    char spelled[16]; /* the start of a marker that has no token */
    size_t spelled_length;
};

/* If not, the whole reply is text, and needs no parser. */
bool reply_needs_parser(const struct reply_plan *plan);

/* It borrows the plan. */
struct reply_parser reply_parser_start(const struct reply_plan *plan);
void reply_parser_free(struct reply_parser *parser);

/* MARKER_COUNT if the token is no marker. */
enum marker_kind reply_parser_marker_of(const struct reply_parser *parser, uint32_t token);

/* These add to `out`. Given whole characters, they add whole characters. */
void reply_parser_add_text(struct reply_parser *parser, struct text text, struct pieces *out);
void reply_parser_add_marker(struct reply_parser *parser, enum marker_kind kind,
                             struct pieces *out);
/* `is_cut` means by the limit on tokens. */
void reply_parser_finish(struct reply_parser *parser, bool is_cut, struct pieces *out);

enum section reply_parser_section(const struct reply_parser *parser);
bool reply_parser_ran_out_of_memory(const struct reply_parser *parser);
