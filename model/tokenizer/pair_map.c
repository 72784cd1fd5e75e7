#include "model/tokenizer/pair_map.h"

#include <stdlib.h>
#include <sys/random.h>

bool pair_map_init(struct pair_map *map, size_t capacity)
{
    size_t slot_count = 1;
    while (slot_count <= 2 * capacity)
        slot_count *= 2;
    map->slot_mask = slot_count - 1;
    map->entries = calloc(slot_count, sizeof *map->entries);
    return map->entries && getentropy(&map->seed, sizeof map->seed) == 0;
}

void pair_map_free(struct pair_map *map)
{
    free(map->entries);
}
