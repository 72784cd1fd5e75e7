/* The keys that let a client in. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum { MAX_API_KEYS = 64, MAX_API_KEY_BYTES = 512 };

/* A zeroed one is empty. Keys are copies, padded with zeros so that all compare alike. */
struct api_keys {
    unsigned count;
    char padded[MAX_API_KEYS][MAX_API_KEY_BYTES];
};

/* The error does not quote the key. */
MUST_USE bool api_keys_add(struct api_keys *keys, const char *key, struct error *error);

/* `key` may be NULL. The time taken tells nothing of the keys' bytes or lengths. */
bool api_keys_accept(const struct api_keys *keys, const char *key);
