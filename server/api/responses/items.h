/* The output of a response: a list of items, of which one at a time is open, and their events. */
#pragma once

#include "server/api/output.h"

enum item_kind { ITEM_MESSAGE, ITEM_REASONING, ITEM_FUNCTION_CALL, ITEM_CUSTOM_CALL, ITEM_NONE };

struct items {
    const struct request *request;
    uint64_t event_count;
    uint32_t closed_count;
    struct buffer closed; /* their JSON */

    enum item_kind open;
    struct buffer identity; /* the members that name a call */
    struct buffer text;     /* as it is, not as JSON */
    struct buffer logprobs;
    struct buffer new_logprobs; /* of tokens whose text has not come yet */
};

struct items items_start(const struct request *request);
void items_free(struct items *items);
size_t items_bytes(const struct items *items);

/* These write events to `out`, if the request is streamed. */
void items_add_piece(struct items *items, struct piece piece, struct buffer *out);
void items_close_last(struct items *items, bool is_cut, struct buffer *out);

/* Writes an event of the type "response.NAME", up to its own members. */
void items_begin_event(struct items *items, const char *name, struct buffer *out);
void items_end_event(struct buffer *out);
