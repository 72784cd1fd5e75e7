/* A tool call while the model writes it. What has been sent cannot be taken back, so a call is held
 * until it is seen to be sound, and can become text if it is not. Only one whose arguments grow
 * long is released early, since its user would otherwise wait in silence. */
#pragma once

#include "model/chat/reply/pieces.h"

enum { HELD_ARGUMENT_BYTES = 128 };

/* A zeroed one is empty. */
struct call_draft {
    struct buffer name;      /* empty until it is known */
    struct buffer arguments; /* without leading white space */
    bool is_released;
};

void call_draft_add_argument_byte(struct call_draft *draft, char byte, struct pieces *out);

/* Both return false, with nothing added to `out`, if the draft is no call. */
bool call_draft_complete(struct call_draft *draft, struct pieces *out);
/* For a call that the limit on tokens has cut. */
bool call_draft_cut(struct call_draft *draft, struct pieces *out);

void call_draft_free(struct call_draft *draft);

static inline bool call_draft_failed(const struct call_draft *draft)
{
    return draft->name.failed || draft->arguments.failed;
}
