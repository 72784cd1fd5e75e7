/* From a config.json to its family, and to the settings that the family takes from it. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "model/family.h"

/* Fails, and names it, if the model_type or the architecture is not supported. */
MUST_USE bool settings_find_family(const json_t *file, const struct family **family,
                                   struct error *error);

/* A new object with the keys that the family reads, and no others: the file's values where it has
 * them, else the defaults. A value that is null there means "none" or "derive it". */
json_t *settings_create(const json_t *file, const struct family *family, struct error *error);
