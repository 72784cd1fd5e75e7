#pragma once

#include <jansson.h>
#include <limits.h>

#include "base/error.h"

/* Reads a file that holds a JSON object. The caller owns the result. An error names the file. */
json_t *json_file_read(const char *path, struct error *error);

/* The same for FOLDER/NAME, whose path it leaves in `path`. If there is no such file, it succeeds
 * with `*root` NULL. */
MUST_USE bool json_file_read_if_there(const char *folder, const char *name, char path[PATH_MAX],
                                      json_t **root, struct error *error);
