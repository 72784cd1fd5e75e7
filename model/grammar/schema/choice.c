#include "model/grammar/schema/choice.h"

#include "model/grammar/schema/keywords.h"

enum { DEEPEST_COMBINATION = 100, MOST_TERMS = 4096 };

#define BEING_READ (NO_ID - 1)

/* Frees `terms`. */
static uint32_t finish_choice(struct reader *reader, struct interner *terms)
{
    struct buffer *list = &reader->scratch;
    list->length = 0;
    for (uint32_t i = 0; i < interner_count(terms); i++)
        work_append(reader->work, list, interner_key(terms, i), sizeof(uint32_t));
    if (interner_count(terms) > MOST_TERMS)
        reader_fail(reader, reader->root, "anyOf and oneOf give a value over %d alternatives",
                    MOST_TERMS);
    interner_free(terms);
    uint32_t choice = interner_add(&reader->choices, list->data, list->length, reader->work);
    return reader_failed(reader) ? CHOICE_NOTHING : choice;
}

static void add_terms(struct reader *reader, struct interner *terms, uint32_t choice)
{
    for (uint32_t i = 0; i < choice_size(reader, choice) && !reader_failed(reader); i++) {
        uint32_t term = choice_term(reader, choice, i);
        interner_add(terms, &term, sizeof term, reader->work);
    }
}

static uint32_t term_of_both(struct reader *reader, uint32_t a, uint32_t b)
{
    struct buffer *schemas = &reader->scratch;
    uint32_t size = term_size(reader, a);
    schemas->length = 0;
    work_append(reader->work, schemas, interner_key(&reader->terms, a), size * sizeof(json_t *));
    for (uint32_t i = 0; i < term_size(reader, b) && work_spend(reader->work, size); i++) {
        const json_t *schema = term_schema(reader, b, i);
        uint32_t place = 0;
        while (place < size && term_schema(reader, a, place) != schema)
            place++;
        if (place == size) work_append(reader->work, schemas, &schema, sizeof(json_t *));
    }
    return interner_add(&reader->terms, schemas->data, schemas->length, reader->work);
}

uint32_t choice_of_both(struct reader *reader, uint32_t a, uint32_t b)
{
    if (a == CHOICE_ANYTHING || a == b) return b;
    if (b == CHOICE_ANYTHING) return a;
    struct interner terms = {0};
    for (uint32_t i = 0; i < choice_size(reader, a) && interner_count(&terms) <= MOST_TERMS; i++)
        for (uint32_t j = 0; j < choice_size(reader, b) && !reader_failed(reader); j++) {
            uint32_t term =
                term_of_both(reader, choice_term(reader, a, i), choice_term(reader, b, j));
            interner_add(&terms, &term, sizeof term, reader->work);
        }
    return finish_choice(reader, &terms);
}

static uint32_t choice_of_any(struct reader *reader, const json_t *schemas)
{
    if (!schemas) return CHOICE_ANYTHING;
    struct interner terms = {0};
    for (size_t i = 0; i < json_array_size(schemas) && !reader_failed(reader); i++)
        add_terms(reader, &terms, choice_of(reader, json_array_get(schemas, i)));
    return finish_choice(reader, &terms);
}

static uint32_t choice_or_null(struct reader *reader, uint32_t choice)
{
    struct interner terms = {0};
    add_terms(reader, &terms, choice);
    add_terms(reader, &terms, choice_of(reader, reader->only_null));
    return finish_choice(reader, &terms);
}

uint32_t choice_of_own_keywords(struct reader *reader, const json_t *schema)
{
    uint32_t term = interner_add(&reader->terms, &schema, sizeof(json_t *), reader->work);
    uint32_t choice = interner_add(&reader->choices, &term, sizeof term, reader->work);
    return reader_failed(reader) ? CHOICE_NOTHING : choice;
}

static uint32_t read_schema(struct reader *reader, const json_t *schema)
{
    bool has_constraints = keywords_check(reader, schema);
    if (reader_failed(reader) || keywords_forbid_all(schema)) return CHOICE_NOTHING;
    uint32_t choice = has_constraints ? choice_of_own_keywords(reader, schema) : CHOICE_ANYTHING;
    if (json_object_get(schema, "$ref"))
        choice = choice_of_both(reader, choice_of(reader, reader_follow(reader, schema)), choice);
    const json_t *all = json_object_get(schema, "allOf"), *one = json_object_get(schema, "oneOf");
    for (size_t i = 0; i < json_array_size(all) && !reader_failed(reader); i++)
        choice = choice_of_both(reader, choice, choice_of(reader, json_array_get(all, i)));
    choice =
        choice_of_both(reader, choice, choice_of_any(reader, json_object_get(schema, "anyOf")));
    choice = choice_of_both(reader, choice, choice_of_any(reader, one));
    if (one) work_append(reader->work, &reader->unproved, &schema, sizeof(json_t *));
    bool is_nullable = json_is_true(json_object_get(schema, "nullable"));
    return is_nullable ? choice_or_null(reader, choice) : choice;
}

uint32_t choice_of(struct reader *reader, const json_t *schema)
{
    if (!schema || json_is_true(schema)) return CHOICE_ANYTHING;
    if (!json_is_object(schema)) return CHOICE_NOTHING;
    uint32_t id = interner_add(&reader->schemas, &schema, sizeof(json_t *), reader->work);
    if (reader_failed(reader)) return CHOICE_NOTHING;
    uint32_t choice = interner_entry(&reader->schemas, id)->value;
    if (choice == BEING_READ)
        reader_fail(reader, schema, "$ref leads back here with no object or array between");
    if (reader->depth == DEEPEST_COMBINATION)
        reader_fail(reader, schema, "$ref, allOf, anyOf and oneOf nest over %d deep",
                    DEEPEST_COMBINATION);
    if (reader_failed(reader)) return CHOICE_NOTHING;
    if (choice != NO_ID) return choice;

    interner_entry(&reader->schemas, id)->value = BEING_READ;
    reader->depth++;
    choice = read_schema(reader, schema);
    reader->depth--;
    interner_entry(&reader->schemas, id)->value = choice;
    return choice;
}
