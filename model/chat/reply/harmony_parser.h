/* Parses a reply in harmony: messages of <|start|>HEADER<|message|>BODY<|end|>, of which the prompt
 * has begun the first. Models break these rules, so any marker may come anywhere, and none is ever
 * shown. See parser.h for the calls. */
#pragma once

#include "model/chat/reply/call_draft.h"
#include "model/chat/reply/form.h"

enum { MAX_HEADER_BYTES = 320 };

enum harmony_state {
    HARMONY_BETWEEN_MESSAGES,
    HARMONY_IN_HEADER,
    HARMONY_IN_BODY,
};

struct harmony_parser {
    const struct reply_plan *plan;
    enum harmony_state state;
    struct buffer header;    /* with a space for each marker */
    enum piece_kind body;    /* text, reasoning or arguments */
    enum piece_kind channel; /* text or reasoning: what a malformed call becomes */
    enum piece_kind latest;  /* the kind of the last body that was not empty */
    bool body_is_empty;
    struct call_draft call;
    bool has_failed;
};

struct harmony_parser harmony_parser_start(const struct reply_plan *plan);
void harmony_parser_add_byte(struct harmony_parser *parser, char byte, struct pieces *out);
void harmony_parser_add_marker(struct harmony_parser *parser, enum marker_kind kind,
                               struct pieces *out);
void harmony_parser_finish(struct harmony_parser *parser, bool is_cut, struct pieces *out);
enum section harmony_parser_section(const struct harmony_parser *parser);
bool harmony_parser_failed(const struct harmony_parser *parser);
void harmony_parser_free(struct harmony_parser *parser);
