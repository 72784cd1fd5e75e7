/* model.safetensors.index.json, which lists the files that hold a checkpoint's tensors. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define WEIGHTS_FILE "model.safetensors"
#define WEIGHTS_INDEX_FILE "model.safetensors.index.json"

/* A new object whose keys are the shards' names, of which there is at least one. Each is the plain
 * name of a file beside the index: nothing in it is trusted. An error names the index. */
json_t *shard_index_read(const char *path, struct error *error);
