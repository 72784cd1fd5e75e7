#include "model/chat/schema_references.h"

#include "base/json_fields.h"
#include "model/json_pointer.h"

/* All that is written out may be this many times as large as the schema. */
enum { GROWTH_MAX = 16 };

static size_t rough_bytes(const json_t *value)
{
    size_t bytes = 1 + json_string_length(value);
    json_t *object = (json_t *)value;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        bytes += json_object_iter_key_len(at) + rough_bytes(json_object_iter_value(at));
    for (size_t i = 0; i < json_array_size(value); i++)
        bytes += rough_bytes(json_array_get(value, i));
    return bytes;
}

struct schema_references schema_references_of(const json_t *root)
{
    return (struct schema_references){.root = root, .bytes_left = GROWTH_MAX * rough_bytes(root)};
}

const json_t *schema_references_enter(struct schema_references *references, const json_t *schema)
{
    if (references->open_count == OPEN_REFERENCES_MAX || references->bytes_left == 0) return NULL;
    struct buffer step = {0};
    const json_t *target =
        json_pointer_follow(references->root, field_text(schema, "$ref").data, &step);
    references->lacks_memory |= step.failed;
    buffer_free(&step);
    if (!target || target == references->root) return NULL;
    for (size_t i = 0; i < references->open_count; i++)
        if (references->open[i] == target) return NULL;
    references->bytes_left -= MIN(references->bytes_left, rough_bytes(target));
    references->open[references->open_count++] = target;
    return target;
}

void schema_references_leave(struct schema_references *references)
{
    references->open_count--;
}
