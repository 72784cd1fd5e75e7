/* Decides a whole slice of the lexicon at once, for a string that is between two characters. */
#pragma once

#include "model/grammar/json_string.h"
#include "model/grammar/lexicon.h"

struct slice_verdict {
    uint32_t length; /* every token of up to this many characters is allowed */
    bool is_final;   /* and no longer one is */
};

struct slice_verdict string_judge_slice(const struct string_rule *rule, struct string_place place,
                                        const struct lexicon *lexicon, int slice,
                                        struct work *work);
