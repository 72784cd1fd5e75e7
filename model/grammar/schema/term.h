/* What the schemas of a term ask for together. */
#pragma once

#include "model/grammar/json_number.h"
#include "model/grammar/schema/choice.h"
#include "model/grammar/schema/keywords.h"

/* Bits of `enum type_bits`. */
unsigned term_types(struct reader *reader, uint32_t term);
/* The first of its schemas that has the keyword, or NULL. */
const json_t *term_find(struct reader *reader, uint32_t term, const char *keyword);
/* For a pair such as minItems and maxItems. */
struct range term_counts(struct reader *reader, uint32_t term, const char *least_keyword,
                         const char *most_keyword);
/* Only its bounds are set. */
struct number_rule term_bounds(struct reader *reader, uint32_t term);
bool term_bounds_hold(struct reader *reader, uint32_t term, const json_t *number);
long double exact_number(const json_t *number);

/* The first of its schemas that asks for unique items, or NULL. */
const json_t *term_find_unique(struct reader *reader, uint32_t term);
/* How many items have schemas of their own. */
uint32_t term_prefix_length(struct reader *reader, uint32_t term);

/* These return choices. */
uint32_t term_item(struct reader *reader, uint32_t term, uint32_t index);
uint32_t term_property(struct reader *reader, uint32_t term, struct text name);
/* For a property that is not named, and whose name matches any patternProperties. */
uint32_t term_other_property(struct reader *reader, uint32_t term);
uint32_t term_property_names(struct reader *reader, uint32_t term);

/* The property by which OpenAPI's "discriminator" tells a oneOf's schemas apart, or NULL. */
const json_t *schema_discriminator(const json_t *schema);
