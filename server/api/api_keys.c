#include "server/api/api_keys.h"

#include <ctype.h>

bool api_keys_add(struct api_keys *keys, const char *key, struct error *error)
{
    size_t length = 0;
    while (isgraph((unsigned char)key[length]))
        length++;
    if (key[length] != '\0') return FAIL(error, "a key must be visible ASCII, with no spaces");
    if (length > MAX_API_KEY_BYTES)
        return FAIL(error, "a key may have at most %d bytes", MAX_API_KEY_BYTES);
    if (keys->count == MAX_API_KEYS) return FAIL(error, "more than %d keys", MAX_API_KEYS);
    memcpy(keys->padded[keys->count++], key, length);
    return true;
}

/* Volatile, so that the compiler cannot stop at the first difference. */
static bool is_same_key(const volatile char *a, const volatile char *b)
{
    unsigned difference = 0;
    for (size_t i = 0; i < MAX_API_KEY_BYTES; i++)
        difference |= (unsigned char)(a[i] ^ b[i]);
    return difference == 0;
}

bool api_keys_accept(const struct api_keys *keys, const char *key)
{
    if (!key) return false;
    struct text offered = text_of(key);
    while (offered.length > 0 && isblank((unsigned char)offered.data[offered.length - 1]))
        offered.length--;
    if (offered.length > MAX_API_KEY_BYTES) return false;
    char padded[MAX_API_KEY_BYTES] = {0};
    memcpy(padded, offered.data, offered.length);
    bool is_known = false;
    for (unsigned i = 0; i < keys->count; i++)
        is_known |= is_same_key(keys->padded[i], padded);
    return is_known;
}
