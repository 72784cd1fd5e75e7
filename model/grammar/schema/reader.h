/* Reads a JSON Schema into a normal form with no $ref, allOf, anyOf or oneOf. A term is a list of
 * schemas whose own keywords must all hold, and a choice is a list of terms of which one must.
 * Both are interned, so a recursive schema comes back to ids that it has had before.
 *
 * The first failure sticks. After it, calls give harmless results such as CHOICE_NOTHING. */
#pragma once

#include "base/json_fields.h"
#include "model/grammar/graph.h"

enum { CHOICE_NOTHING, CHOICE_ANYTHING };

struct reader {
    struct grammar_builder *builder;
    struct work *work;
    const json_t *root;
    struct error *error;
    bool has_error;
    json_t *only_null, *only_object; /* schemas */
    json_t *made_schemas;            /* an array that keeps alive those made while reading */
    struct interner schemas;         /* pointers; a value is the schema's choice */
    struct interner terms;           /* arrays of pointers; values are for the compiler */
    struct interner choices;         /* arrays of terms; values are for the compiler */
    struct interner spelled;         /* a node and a byte of a constant; a value is the next node */
    struct buffer unproved;          /* pointers to the schemas with a oneOf */
    struct buffer scratch;
    const json_t *inner_base;    /* a schema below the root that has an $id of its own, if any */
    const json_t *costly_schema; /* NULL, or where the work ran out */
    const char *costly_keyword;
    bool has_references;
    int depth;
};

void reader_open(struct reader *reader, struct grammar_builder *builder, const json_t *root,
                 struct error *error);
/* Returns whether all went well. If not, the error is set. */
MUST_USE bool reader_close(struct reader *reader);
/* Sets the error, and adds where `schema` is. */
PRINTF_LIKE(3)
void reader_fail(struct reader *reader, const json_t *schema, const char *format, ...);
/* The schema that the $ref in `schema` points to, or NULL. */
const json_t *reader_follow(struct reader *reader, const json_t *schema);

static inline bool reader_failed(const struct reader *reader)
{
    return reader->has_error || work_failed(reader->work);
}

/* For objects that are const, which jansson's iterators do not take. */
#define FOR_EACH_MEMBER(object, cursor)                                                            \
    for (void *(cursor) = json_object_iter((json_t *)(object)); (cursor);                          \
         (cursor) = json_object_iter_next((json_t *)(object), cursor))

static inline struct text member_name(void *cursor)
{
    return (struct text){json_object_iter_key(cursor), json_object_iter_key_len(cursor)};
}
