#include "model/grammar/interner.h"

#include <xxhash.h>

enum { FIRST_SLOT_COUNT = 64, LOOKUP_STEPS = 8 };

static uint32_t hash_key(const void *key, size_t size)
{
    /* The address differs from run to run, so that a schema cannot be written to collide. */
    return (uint32_t)XXH3_64bits_withSeed(key, size, (uintptr_t)&interner_add);
}

/* The slot that holds the key, or else the free one where it belongs. */
static uint32_t *find_slot(const struct interner *interner, struct text key, uint32_t hash)
{
    for (uint32_t index = hash;; index++) {
        uint32_t *slot = &interner->slots[index & (interner->slot_count - 1)];
        if (!*slot) return slot;
        const struct interned *entry = interner_entry(interner, *slot - 1);
        struct text held = {interner->keys.data + entry->offset, entry->size};
        if (entry->hash == hash && text_equal(held, key)) return slot;
    }
}

static bool grow(struct interner *interner, struct work *work)
{
    uint32_t slot_count = MAX(2 * interner->slot_count, FIRST_SLOT_COUNT);
    uint32_t *slots = work_allocate(work, slot_count, sizeof *slots);
    if (!slots) return false;
    for (uint32_t id = 0; id < interner_count(interner); id++) {
        uint32_t index = interner_entry(interner, id)->hash;
        while (slots[index & (slot_count - 1)])
            index++;
        slots[index & (slot_count - 1)] = id + 1;
    }
    free(interner->slots);
    interner->slots = slots;
    interner->slot_count = slot_count;
    return true;
}

uint32_t interner_add(struct interner *interner, const void *key, size_t size, struct work *work)
{
    uint32_t count = interner_count(interner);
    if (!work_spend(work, LOOKUP_STEPS + size / 16)) return NO_ID;
    if (2 * count >= interner->slot_count && !grow(interner, work)) return NO_ID;
    struct interned entry = {interner->keys.length, size, hash_key(key, size), NO_ID};
    uint32_t *slot = find_slot(interner, (struct text){key, size}, entry.hash);
    if (*slot) return *slot - 1;
    char *copy = work_extend(work, &interner->keys, ROUND_UP(size, sizeof(void *)));
    if (!copy || !work_append(work, &interner->entries, &entry, sizeof entry)) return NO_ID;
    if (size) memcpy(copy, key, size);
    *slot = count + 1;
    return count;
}

uint32_t interner_find(const struct interner *interner, const void *key, size_t size)
{
    if (!interner->slots) return NO_ID;
    return *find_slot(interner, (struct text){key, size}, hash_key(key, size)) - 1;
}

void interner_clear(struct interner *interner)
{
    interner->keys.length = interner->entries.length = 0;
    if (interner->slots) memset(interner->slots, 0, interner->slot_count * sizeof(uint32_t));
}

void interner_free(struct interner *interner)
{
    buffer_free(&interner->keys);
    buffer_free(&interner->entries);
    free(interner->slots);
    *interner = (struct interner){0};
}
