#pragma once

#include <jansson.h>

#include "base/error.h"

/* Reads a file that holds a JSON object. The caller owns the result. An error names the file.
 * If one of its integers is too large for 64 bits, all its numbers are reals. */
json_t *json_file_read(const char *path, struct error *error);
