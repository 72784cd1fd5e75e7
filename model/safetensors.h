/* A checkpoint's tensors, mapped from model.safetensors or from the shards that its index names.
 * Nothing in the files is trusted. An error names the file. */
#pragma once

#include "kernels/backend.h"

struct safetensors;

/* Reads the headers alone, and checks that every tensor lies within its file. */
struct safetensors *safetensors_open(const char *folder, struct error *error);
void safetensors_close(struct safetensors *files);

bool safetensors_has(const struct safetensors *files, const char *name);

/* The caller sets the tensor's rows and columns, and the stored shape must be that; a vector is one
 * row. Sets its type and its data, which lives as long as `files`. */
MUST_USE bool safetensors_find(const struct safetensors *files, const char *name,
                               struct tensor *tensor, struct error *error);

/* Drops a tensor's pages from the resident set. They are read again if it is used again. */
void safetensors_release(const struct tensor *tensor);

/* Whether two tensors of one shape hold the same bytes. Releases both. */
bool safetensors_equal(const struct tensor *a, const struct tensor *b);
