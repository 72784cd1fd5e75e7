/* Which of a schema's $refs to write out in place: not one that leads back into itself, and no more
 * than keep the work in proportion to the schema. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { OPEN_REFERENCES_MAX = 16 };

struct schema_references {
    const json_t *root;
    size_t bytes_left;
    const json_t *open[OPEN_REFERENCES_MAX];
    size_t open_count;
    bool lacks_memory;
};

struct schema_references schema_references_of(const json_t *root);

/* What `schema` refers to, which is open until schema_references_leave(); or NULL. */
const json_t *schema_references_enter(struct schema_references *references, const json_t *schema);
void schema_references_leave(struct schema_references *references);
