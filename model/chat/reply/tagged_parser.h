/* Parses a reply with <think> at its start, and with tool calls in <tool_call> or bare. White space
 * that only sets off a tag is dropped. See parser.h for the calls. */
#pragma once

#include "model/chat/reply/call_object.h"
#include "model/chat/reply/form.h"

enum tagged_state {
    TAGGED_AT_START,
    TAGGED_IN_REASONING,
    TAGGED_BEFORE_ANSWER,
    TAGGED_IN_ANSWER,
    TAGGED_BEFORE_CALL, /* after its tag */
    TAGGED_IN_CALL,
    TAGGED_AFTER_CALL,
};

struct tagged_parser {
    const struct reply_plan *plan;
    enum tagged_state state;
    bool follows_tag;   /* with nothing but white space since */
    struct buffer held; /* white space, and the tag of a call that may yet become text */
    struct call_object call;
    bool has_failed;
};

struct tagged_parser tagged_parser_start(const struct reply_plan *plan);
void tagged_parser_add_byte(struct tagged_parser *parser, char byte, struct pieces *out);
void tagged_parser_add_marker(struct tagged_parser *parser, enum marker_kind kind,
                              struct pieces *out);
void tagged_parser_finish(struct tagged_parser *parser, bool is_cut, struct pieces *out);
enum section tagged_parser_section(const struct tagged_parser *parser);
bool tagged_parser_failed(const struct tagged_parser *parser);
void tagged_parser_free(struct tagged_parser *parser);
