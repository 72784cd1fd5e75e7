/* Mutates an input that is JSON as a tree, since a change of bytes seldom gets past jansson. Any
 * other input, and a share of these, is left to libFuzzer. */
#include <jansson.h>

#include "base/buffer.h"
#include "base/check.h"
#include "base/random.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other_data,
                                 size_t other_size, uint8_t *out, size_t size_max, unsigned seed);

enum { STRING_GROWTH_BYTES = 64, NUMBER_STEP_MAX = 8 };

enum mutation {
    CHANGE_BYTES,
    REMOVE,
    SET_EDGE_VALUE,
    COPY_FROM_ELSEWHERE,
    ADJUST,
    MUTATION_COUNT = ADJUST + 2, /* an adjustment is twice as likely as the others */
};

static const char *const EDGE_VALUES[] = {
    "null",
    "true",
    "false",
    "[]",
    "{}",
    "\"\"",
    "\"\\u0000\"",
    "0",
    "1",
    "-1",
    "0.5",
    "1e-40",
    "1e300",
    "65536",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
};

/* A member of an object, or with no key an element of an array. All of it is borrowed. */
struct place {
    json_t *parent, *value;
    const char *key;
    size_t index;
};

static size_t draw(uint64_t *state, size_t count)
{
    *state = random_bits(*state, 0);
    return *state % count;
}

static void list_places(json_t *parent, struct buffer *places)
{
    struct place place = {.parent = parent};
    json_array_foreach(parent, place.index, place.value)
    {
        buffer_append(places, &place, sizeof place);
        list_places(place.value, places);
    }
    json_object_foreach(parent, place.key, place.value)
    {
        buffer_append(places, &place, sizeof place);
        list_places(place.value, places);
    }
}

/* Has no parent if `root` holds nothing. */
static struct place draw_place(uint64_t *state, json_t *root)
{
    struct buffer places = {0};
    list_places(root, &places);
    size_t count = places.length / sizeof(struct place);
    struct place place = {0};
    if (count > 0) place = ((struct place *)places.data)[draw(state, count)];
    buffer_free(&places);
    return place;
}

/* Takes over `value`, and does nothing if it is NULL. */
static void set(struct place place, json_t *value)
{
    if (place.key)
        json_object_set_new(place.parent, place.key, value);
    else
        json_array_set_new(place.parent, place.index, value);
}

/* NULL if the result is not UTF-8. */
static json_t *adjust_string(const json_t *string)
{
    size_t length = json_string_length(string);
    char *text = calloc(1, length + STRING_GROWTH_BYTES);
    CHECK(text);
    memcpy(text, json_string_value(string), length);
    length = LLVMFuzzerMutate((uint8_t *)text, length, length + STRING_GROWTH_BYTES);
    json_t *adjusted = json_stringn(text, length);
    free(text);
    return adjusted;
}

static json_t *adjust(uint64_t *state, const json_t *value)
{
    uint64_t step = draw(state, 2 * NUMBER_STEP_MAX + 1) - NUMBER_STEP_MAX; /* wraps */
    if (json_is_string(value)) return adjust_string(value);
    if (json_is_boolean(value)) return json_boolean(json_is_false(value));
    if (json_is_real(value)) return json_real(json_real_value(value) * (double)(int64_t)step);
    if (json_is_integer(value)) return json_integer((json_int_t)(json_integer_value(value) + step));
    return json_pack("[o]", json_deep_copy(value));
}

/* Puts a copy of `from` beside `to` where it can, else in its place. */
static void graft(uint64_t *state, struct place to, struct place from)
{
    json_t *copy = json_deep_copy(from.value);
    if (to.key && from.key && draw(state, 2)) to.key = from.key;
    if (!to.key && draw(state, 2))
        json_array_insert_new(to.parent, to.index, copy);
    else
        set(to, copy);
}

static void mutate(uint64_t *state, json_t *root, struct place place, enum mutation mutation)
{
    if (mutation == REMOVE && place.key)
        json_object_del(place.parent, place.key);
    else if (mutation == REMOVE)
        json_array_remove(place.parent, place.index);
    else if (mutation == SET_EDGE_VALUE)
        set(place, json_loads(EDGE_VALUES[draw(state, COUNT_OF(EDGE_VALUES))],
                              JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
    else if (mutation == COPY_FROM_ELSEWHERE)
        graft(state, place, draw_place(state, root));
    else
        set(place, adjust(state, place.value));
}

static json_t *parse(const uint8_t *data, size_t size)
{
    return json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
}

/* Returns 0, and leaves `out` alone, if `root` does not fit. */
static size_t dump(const json_t *root, uint8_t *out, size_t size_max)
{
    char *text = malloc(size_max);
    CHECK(text);
    size_t size = json_dumpb(root, text, size_max, JSON_COMPACT);
    if (size > size_max) size = 0;
    memcpy(out, text, size);
    free(text);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed)
{
    uint64_t state = seed;
    enum mutation mutation = (enum mutation)draw(&state, MUTATION_COUNT);
    json_t *root = mutation == CHANGE_BYTES ? NULL : parse(data, size);
    struct place place = draw_place(&state, root);
    if (place.parent) mutate(&state, root, place, mutation);
    size_t new_size = place.parent ? dump(root, data, size_max) : 0;
    json_decref(root);
    return new_size > 0 ? new_size : LLVMFuzzerMutate(data, size, size_max);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other_data,
                                 size_t other_size, uint8_t *out, size_t size_max, unsigned seed)
{
    uint64_t state = seed;
    json_t *root = parse(data, size), *other = parse(other_data, other_size);
    struct place to = draw_place(&state, root), from = draw_place(&state, other);
    if (to.parent && from.parent) graft(&state, to, from);
    size_t new_size = to.parent && from.parent ? dump(root, out, size_max) : 0;
    json_decref(root);
    json_decref(other);
    return new_size;
}
