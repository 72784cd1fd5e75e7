/* A checkpoint's tensors, mapped from model.safetensors or from the shards that its index names.
 * Nothing in the files is trusted. An error names the file. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "sluice/attention.h"

struct safetensors;

enum { MAX_TENSOR_RANK = 4 };

struct tensor_shape {
    uint32_t sizes[MAX_TENSOR_RANK]; /* a zero ends them */
    bool of_bytes;                   /* U8, rather than one of the floating-point types */
};

struct stored_tensor {
    const char *data;
    size_t bytes;
    enum sluice_dtype dtype; /* unless it is of bytes */
};

size_t tensor_shape_elements(const struct tensor_shape *shape);

/* Reads the headers alone, and checks that every tensor lies within its file. */
struct safetensors *safetensors_open(const char *folder, struct error *error);
void safetensors_close(struct safetensors *files);

/* Of all the files. */
uint64_t safetensors_bytes(const struct safetensors *files);

bool safetensors_has(const struct safetensors *files, const char *name);

/* The first name, in natural order, for which `matches` is true, or NULL. It lives as long as
 * `files`. */
const char *safetensors_first_name(const struct safetensors *files,
                                   bool (*matches)(const char *name, const void *context),
                                   const void *context);

/* Fails unless the tensor has that shape. Its data lives as long as `files`. */
MUST_USE bool safetensors_find(const struct safetensors *files, const char *name,
                               const struct tensor_shape *shape, struct stored_tensor *tensor,
                               struct error *error);

/* Drops a tensor's pages from the resident set. They are read again if it is used again. */
void safetensors_release(const struct stored_tensor *tensor);
/* Releases a tensor, and drops its pages from the system's file cache too. */
void safetensors_evict(const struct safetensors *files, const struct stored_tensor *tensor);

/* Whether two tensors of one shape hold the same bytes. Releases both. */
bool safetensors_equal(const struct stored_tensor *a, const struct stored_tensor *b);
