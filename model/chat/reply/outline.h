/* Draws the grammar of a whole reply in the model's own form: free reasoning first, and then the
 * answer or the calls that the request demands. */
#pragma once

#include "model/chat/reply/form.h"

/* Whether the plan demands anything that only a grammar can ensure. */
bool outline_is_needed(const struct reply_plan *plan);

struct outline_fault {
    struct error error;
    bool is_in_tools; /* and otherwise in the answer's schema, or in the size of the whole */
};

/* `answer_schema` is for a plan that answers in JSON. Returns NULL on a fault. */
struct grammar *outline_draw(const struct reply_plan *plan, const json_t *answer_schema,
                             const struct lexicon *lexicon, struct outline_fault *fault);
