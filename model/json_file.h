#pragma once

#include <jansson.h>

#include "base/error.h"

/* Reads a file that holds a JSON object. The caller owns the result. An error names the file. */
json_t *json_file_read(const char *path, struct error *error);
