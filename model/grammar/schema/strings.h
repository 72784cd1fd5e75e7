/* Turns what schemas ask of a string into a string rule. Equal demands share one. */
#pragma once

#include "model/grammar/schema/term.h"

enum demand_kind { DEMAND_PATTERN, DEMAND_PATTERN_AT_START, DEMAND_OTHER_THAN };

struct string_demands {
    struct range length;
    struct buffer conditions;
};

struct string_demands demands_of_term(struct reader *reader, uint32_t term);
/* `text` is borrowed until the demands are compiled. `schema` is named if they cannot be. */
void demands_add(struct reader *reader, struct string_demands *demands, enum demand_kind kind,
                 struct text text, const json_t *schema);

struct compiled_string {
    uint32_t node;  /* starts a rule for all after the opening quote; NO_ID if no string fits */
    uint32_t index; /* in the builder's strings, if it has a node */
};

/* Frees the demands. */
struct compiled_string demands_compile(struct reader *reader, struct string_demands *demands);
