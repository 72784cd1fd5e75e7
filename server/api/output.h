/* The output pipeline: turns one choice's tokens into events that belong to no dialect. It
 * detokenizes, splits off reasoning and tool calls, and ends the answer at a stop string. Text is
 * held back while it is part of a character or of a run of fallback bytes, or may be the start of a
 * marker or a stop string. */
#pragma once

#include "model/chat/reply/parser.h"
#include "model/tokenizer/detokenizer.h"
#include "server/api/request.h"

enum token_role {
    ROLE_NO_TOKEN,
    ROLE_PROMPT_START, /* the first token of an echo, which has no logprob */
    ROLE_PROMPT,
    ROLE_REPLY,
};

/* It borrows from the output and from the engine's event. */
struct output_event {
    uint32_t choice;
    const struct pieces *pieces; /* of the reply, in valid UTF-8, after those of the last event */
    struct text text;            /* the same for a request with no parser, or its echo */

    enum token_role role;
    uint32_t token;
    enum section section;
    const struct token_result *scores; /* NULL unless the token has logprobs */
    size_t text_offset;                /* of the token in the choice's text, in characters */

    enum finish_reason finish; /* FINISH_STOP or FINISH_LENGTH in the last event */
    bool ends_in_calls;        /* it stopped for its tool calls to be run */
    struct text stop_string;   /* not empty if that ended the choice */
    bool is_own_stop_token;    /* `token` ended it, and is one of the request's stop_token_ids */
};

struct output {
    const struct request *request;
    const struct served_model *model;
    uint32_t choice;
    struct detokenizer detokenizer; /* of the reply */
    struct buffer text;             /* that is held back */
    uint16_t *matched;              /* see stop_strings.h */
    size_t echo_characters;
    uint32_t echoed_tokens, reply_tokens;
    struct pieces given; /* by the last event */

    /* With a parser, only the answer goes on into `text`. */
    bool has_parser, last_call_is_whole;
    struct reply_parser parser;
    struct buffer decoded; /* what the detokenizer may yet rewrite */
    struct pieces parsed;
};

/* False if memory ran out. Either way it must be freed. */
MUST_USE bool output_init(struct output *output, const struct request *request,
                          const struct served_model *model, uint32_t choice);
void output_free(struct output *output);

/* For a request with an echo, before anything else: the prompt's text and its first token. */
struct output_event output_echo(struct output *output);

/* Takes each of the engine's events until one that it returns has a `finish`. A failed or cancelled
 * sequence's EVENT_FINISH is not for it. */
struct output_event output_next(struct output *output, const struct generation_event *event);

bool output_ran_out_of_memory(const struct output *output);
