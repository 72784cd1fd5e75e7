#include "model/grammar/schema/reader.h"

#include <stdarg.h>
#include <stdio.h>

#include "model/json_pointer.h"

enum { LONGEST_PLACE = 200 };

void reader_open(struct reader *reader, struct grammar_builder *builder, const json_t *root,
                 struct error *error)
{
    struct work *work = &builder->work;
    *reader = (struct reader){builder,
                              work,
                              root,
                              error,
                              .only_null = json_pack("{ss}", "type", "null"),
                              .only_object = json_pack("{ss}", "type", "object"),
                              .made_schemas = json_array()};
    if (!reader->only_null || !reader->only_object || !reader->made_schemas)
        work->lacks_memory = true;
    uint32_t empty_term = interner_add(&reader->terms, NULL, 0, work);
    interner_add(&reader->choices, NULL, 0, work);
    interner_add(&reader->choices, &empty_term, sizeof empty_term, work);
}

/* Appends the way from `value` down to `target`, if there is one. */
static bool find_place(const json_t *value, const json_t *target, struct buffer *place)
{
    if (value == target) return true;
    size_t length = place->length;
    FOR_EACH_MEMBER (value, cursor) {
        buffer_printf(place, "/%.*s", LONGEST_PLACE, json_object_iter_key(cursor));
        if (find_place(json_object_iter_value(cursor), target, place)) return true;
        place->length = length;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *element = json_array_get(value, i);
        if (!json_is_object(element) && !json_is_array(element)) continue;
        buffer_printf(place, "/%zu", i);
        if (find_place(element, target, place)) return true;
        place->length = length;
    }
    return false;
}

static void fail_at(struct reader *reader, const json_t *schema, const char *cause)
{
    reader->has_error = true;
    struct buffer place = {0};
    find_place(reader->root, schema, &place);
    error_set(reader->error, "%s (at #%.*s%s)", cause, (int)MIN(place.length, LONGEST_PLACE),
              buffer_text(&place).data, place.length > LONGEST_PLACE ? "..." : "");
    buffer_free(&place);
}

void reader_fail(struct reader *reader, const json_t *schema, const char *format, ...)
{
    if (reader_failed(reader)) return;
    char cause[sizeof reader->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail_at(reader, schema, cause);
}

static void explain_failed_work(struct reader *reader)
{
    reader->has_error = !graph_explain_failure(reader->builder, reader->error);
    if (!reader->costly_schema || reader->work->lacks_memory) return;
    char cause[sizeof reader->error->message];
    snprintf(cause, sizeof cause, "%.100s: the limit was reached in %s", reader->error->message,
             reader->costly_keyword);
    fail_at(reader, reader->costly_schema, cause);
}

bool reader_close(struct reader *reader)
{
    if (reader->inner_base && reader->has_references)
        reader_fail(reader, reader->inner_base, "$id is supported only at the root");
    if (!reader->has_error && work_failed(reader->work)) explain_failed_work(reader);
    json_decref(reader->only_null);
    json_decref(reader->only_object);
    json_decref(reader->made_schemas);
    interner_free(&reader->schemas);
    interner_free(&reader->terms);
    interner_free(&reader->choices);
    interner_free(&reader->spelled);
    buffer_free(&reader->unproved);
    buffer_free(&reader->scratch);
    return !reader->has_error;
}

const json_t *reader_follow(struct reader *reader, const json_t *schema)
{
    struct text reference = field_text(schema, "$ref");
    const char *at = reference.data;
    if (!json_pointer_is_local(at)) {
        reader_fail(reader, schema, "$ref \"%.80s\" is not supported: it must start with #/", at);
        return NULL;
    }
    reader->has_references = true;
    const json_t *target = work_spend(reader->work, reference.length)
                               ? json_pointer_follow(reader->root, at, &reader->scratch)
                               : NULL;
    reader->work->lacks_memory |= reader->scratch.failed;
    if (json_is_object(target) || json_is_boolean(target)) return target;
    reader_fail(reader, schema, "$ref \"%.80s\" points to no schema", reference.data);
    return NULL;
}
