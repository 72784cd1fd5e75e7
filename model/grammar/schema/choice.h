/* Makes and reads the choices and terms of a reader. */
#pragma once

#include "model/grammar/schema/reader.h"

/* No schema (NULL) allows anything. A oneOf is read as an anyOf, and noted in `unproved`. */
uint32_t choice_of(struct reader *reader, const json_t *schema);
/* What a checked schema object asks for by itself, with no other schema that it refers to. */
uint32_t choice_of_own_keywords(struct reader *reader, const json_t *schema);
uint32_t choice_of_both(struct reader *reader, uint32_t a, uint32_t b);

static inline uint32_t choice_size(const struct reader *reader, uint32_t choice)
{
    return interner_entry(&reader->choices, choice)->size / sizeof(uint32_t);
}

static inline uint32_t choice_term(const struct reader *reader, uint32_t choice, uint32_t index)
{
    return ((const uint32_t *)interner_key(&reader->choices, choice))[index];
}

static inline uint32_t term_size(const struct reader *reader, uint32_t term)
{
    return interner_entry(&reader->terms, term)->size / sizeof(json_t *);
}

static inline const json_t *term_schema(const struct reader *reader, uint32_t term, uint32_t index)
{
    return ((const json_t *const *)interner_key(&reader->terms, term))[index];
}

/* The value of a keyword in one of the term's schemas, or NULL. */
static inline const json_t *term_keyword(struct reader *reader, uint32_t term, uint32_t index,
                                         const char *keyword)
{
    enum { LOOKUP_STEPS = 6 };
    work_spend(reader->work, LOOKUP_STEPS);
    return json_object_get(term_schema(reader, term, index), keyword);
}
