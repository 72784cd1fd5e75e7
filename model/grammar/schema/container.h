/* The arrays or the objects that a term allows. */
#pragma once

#include "model/grammar/schema/term.h"

/* An item that has a schema of its own, or a property that has a name. */
struct member {
    struct text name;
    bool is_required; /* for a property */
    uint32_t choice;
    uint32_t rule; /* the node that starts its value, or NO_ID if no value is known to fit */
};

struct container {
    bool is_object;
    bool is_set; /* an array of some of its members, in their order, and no others */
    struct range counts;
    struct buffer members; /* ends with one more, which stands for all the others */
    uint32_t key_rule;     /* for the others' names, from after the opening quote */
};

static inline struct member *container_members(const struct container *container)
{
    return ELEMENTS(struct member, container->members);
}

/* Not counting the one for the others. */
static inline uint32_t container_size(const struct container *container)
{
    return ELEMENT_COUNT(struct member, container->members) - 1;
}

/* These leave each member's rule to the caller, who also frees the members. */
struct container array_of_term(struct reader *reader, uint32_t term);
struct container object_of_term(struct reader *reader, uint32_t term);

/* Whether one can be written with the members that have rules. */
bool container_is_possible(const struct container *container);
/* Adds the ways from `start` to the end of its rule. It must be possible. */
void container_draw(struct grammar_builder *builder, const struct container *container,
                    uint32_t start);
