/* One walk over a model's tensors serves to count them, to check them and to pack them, from files
 * or from dummy weights. After a failure it does nothing more. */
#pragma once

#include "base/buffer.h"
#include "base/progress.h"
#include "model/dummy_weights.h"
#include "model/safetensors.h"

enum { MAX_NAME_BYTES = 128 };

struct weight_sizes {
    uint64_t parameter_count;
    uint64_t bytes;            /* in a backend: 2 a parameter, 33 for 32 in int8, 17 in MXFP4 */
    uint64_t expert_bytes;     /* of those */
    uint64_t transposed_bytes; /* the most that must be copied at once to be packed */
    size_t most_elements[DUMMY_KIND_COUNT]; /* in one matrix or vector */
};

struct walk {
    const struct safetensors *files; /* NULL for dummy weights */
    struct backend *backend;         /* NULL to check and count only */
    struct dummy_weights *dummy;     /* set to pack without files */
    bool as_int8;
    bool evicts;                     /* what was packed, from the file cache */
    char prefix[MAX_NAME_BYTES / 2]; /* of every name */
    struct weight_sizes sizes;
    struct buffer found;       /* struct stored_tensor: those that have yet to be packed */
    struct json_t *names;      /* if not NULL, an object that gets a key for each tensor found */
    struct progress *progress; /* NULL to show none */
    bool failed;
    struct error *error;
};

static inline bool walk_is_packing(const struct walk *walk)
{
    return walk->backend && !walk->failed;
}

bool walk_has(const struct walk *walk, const char *name);

/* Counts a matrix or a vector, and returns it as a dummy if the walk packs those, else no data. */
struct tensor walk_count(struct walk *walk, enum dummy_kind kind, uint32_t rows, uint32_t columns);
/* The same for the matrix of a product, which may be quantised. */
struct linear_source walk_count_weight(struct walk *walk, enum dummy_kind kind, uint32_t outputs,
                                       uint32_t inputs);
/* Finds NAME + SUFFIX without counting it. Has no data if there are no files, or on failure. */
struct stored_tensor walk_find(struct walk *walk, const char *name, const char *suffix,
                               struct tensor_shape shape);
/* Counts and finds MODULE.weight and, if it has one, MODULE.bias. */
struct linear_source walk_source(struct walk *walk, const char *module, uint32_t outputs,
                                 uint32_t inputs, bool has_bias);

/* Ends the loading of `name`, for which a backend returned `packed`: notes a failure, and drops
 * what was found since the last call from the resident set. */
void walk_finish(struct walk *walk, const char *name, const void *packed);
/* Zeroed memory for the caller to free. If there is none, fails the walk and returns NULL. */
void *walk_allocate(struct walk *walk, size_t count, size_t element_bytes);

/* These return NULL unless the walk is packing. */
const struct linear *walk_pack(struct walk *walk, const char *module, enum linear_kind kind,
                               const struct linear_source *sources);
const struct linear *walk_linear(struct walk *walk, const char *module, uint32_t outputs,
                                 uint32_t inputs, bool has_bias);
/* `offset` is added to each stored value. */
const struct vector *walk_vector(struct walk *walk, const char *name, uint32_t width, float offset);
