/* Typed values of a configuration object. A key that is absent or null leaves `*value` as it is,
 * so the caller puts the default there. An error names the key. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "base/json_fields.h"
#include "kernels/shape.h"

/* Far above any real model, and low enough that no size overflows 64 bits. */
enum { MAX_HEADS = 1 << 10, MAX_WIDTH = 1 << 20, MAX_VOCAB = 1 << 24 };

static inline const char *layer_kind_name(enum layer_kind kind)
{
    return kind == LAYER_WINDOW ? "sliding_attention" : "full_attention";
}

/* Also true of 16.0. */
bool config_is_whole(const json_t *value);

/* A whole number from 1 to `most`. */
bool config_count(const json_t *object, const char *key, uint32_t most, uint32_t *value,
                  struct error *error);
/* The same, from 0. */
bool config_whole(const json_t *object, const char *key, uint32_t most, uint32_t *value,
                  struct error *error);
/* A count that a backend can take as a width. The default is checked too. */
bool config_width(const json_t *object, const char *key, uint32_t most, uint32_t *value,
                  struct error *error);
/* Above zero, and within a float's range. */
bool config_positive(const json_t *object, const char *key, double *value, struct error *error);
bool config_flag(const json_t *object, const char *key, bool *value, struct error *error);
/* The string lives as long as `object`. */
bool config_string(const json_t *object, const char *key, const char **value, struct error *error);
