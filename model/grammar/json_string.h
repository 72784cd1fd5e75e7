/* Reads the inside of a JSON string byte by byte, and holds its characters to an automaton and its
 * length to a range. A byte is taken only if the string can still be finished. */
#pragma once

#include "model/grammar/char_dfa.h"

#define UNBOUNDED UINT32_MAX

struct string_rule {
    struct char_dfa dfa;
    struct range length; /* in code points */
    /* [length.low + 1][states]: the fewest characters, but no fewer than the row's number, that
     * lead from a state to acceptance. */
    uint32_t *distances;
    uint32_t longest_distance; /* in row 0, of those that are not UNREACHABLE */
};

/* A zeroed one is just after the opening quote. */
struct string_place {
    uint32_t state;
    uint32_t count;     /* of characters; with no upper bound, it stops at the lower one */
    uint32_t phase : 3; /* 0 between characters */
    uint32_t left : 3;  /* bytes or hex digits that the character still needs */
    uint32_t bits : 26; /* what they have given so far */
};

enum string_step { STRING_REFUSED, STRING_GOES_ON, STRING_CLOSED };

/* Completes a rule whose `dfa` and `length` are set. */
MUST_USE bool string_rule_measure(struct string_rule *rule, struct work *work);
size_t string_rule_bytes(const struct string_rule *rule);
void string_rule_free(struct string_rule *rule);

/* Whether a string that is in `state` after `count` characters can be finished. */
static inline bool string_can_finish(const struct string_rule *rule, uint32_t state, uint32_t count)
{
    size_t missing = count < rule->length.low ? rule->length.low - count : 0;
    uint32_t distance = rule->distances[missing * char_dfa_size(&rule->dfa) + state];
    return distance != UNREACHABLE && (uint64_t)count + distance <= rule->length.high;
}

/* `value` is valid UTF-8, with no quotes or escapes. */
bool string_rule_accepts(const struct string_rule *rule, struct text value);

/* Also writes a range of bytes around `byte` that would all have the same effect. */
enum string_step string_take_byte(const struct string_rule *rule, struct string_place *place,
                                  uint8_t byte, struct range *alike);

/* How many more characters can come after `count` with no need to mind the upper bound. */
uint32_t string_room(const struct string_rule *rule, uint32_t count);
