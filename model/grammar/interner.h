/* Numbers distinct keys from 0, in the order in which they first come, and keeps a value for each.
 * A zeroed one is empty. */
#pragma once

#include "model/grammar/work.h"

#define NO_ID UINT32_MAX

struct interned {
    uint32_t offset, size, hash;
    uint32_t value; /* the user's; NO_ID at first */
};

struct interner {
    struct buffer keys;
    struct buffer entries; /* struct interned */
    uint32_t *slots;       /* an id plus one, or 0 */
    uint32_t slot_count;
};

/* The key's id, or NO_ID if `work` failed. The key must not lie in the interner. */
uint32_t interner_add(struct interner *interner, const void *key, size_t size, struct work *work);
/* The key's id, or NO_ID. */
uint32_t interner_find(const struct interner *interner, const void *key, size_t size);
/* Keeps the memory for the next keys. */
void interner_clear(struct interner *interner);
void interner_free(struct interner *interner);

static inline uint32_t interner_count(const struct interner *interner)
{
    return ELEMENT_COUNT(struct interned, interner->entries);
}

/* Entries and keys move when a key is added. Keys are aligned for pointers. */
static inline struct interned *interner_entry(const struct interner *interner, uint32_t id)
{
    return &ELEMENTS(struct interned, interner->entries)[id];
}

static inline const void *interner_key(const struct interner *interner, uint32_t id)
{
    return interner->keys.data + interner_entry(interner, id)->offset;
}

static inline size_t interner_bytes(const struct interner *interner)
{
    return interner->keys.length + interner->entries.length;
}
