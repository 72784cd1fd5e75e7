/* What each device (reference, CPU, CUDA) implements: memory, and the operations behind
 * sluice/attention.h. The public calls validate their arguments, so an operation may trust them,
 * and none is called with zero rows. One that fails says why in `device->error`. */
#pragma once

#include "base/error.h"
#include "sluice/attention.h"

BEGIN_C

struct backend;
struct backend_options;

/* The first member of each device's own struct. */
struct sluice_device {
    const struct device_ops *ops;
    bool is_host;          /* its memory is the process's own */
    void *stream;          /* a cudaStream_t, or NULL */
    char description[128]; /* "CPU, AVX2, 2 threads" */
    struct error error;
};

struct device_memory {
    size_t total_bytes, free_bytes;
};

struct device_ops {
    void (*close)(struct sluice_device *device);
    struct device_memory (*memory)(struct sluice_device *device);

    /* Aligned to 64 bytes. On the host, untouched memory costs nothing. */
    void *(*alloc)(struct sluice_device *device, size_t bytes);
    void (*free)(struct sluice_device *device, void *memory);
    bool (*upload)(struct sluice_device *device, void *to, const void *from, size_t bytes);
    bool (*download)(struct sluice_device *device, void *to, const void *from, size_t bytes);

    size_t (*page_bytes)(const struct sluice_kv_format *format);
    bool (*write_kv)(struct sluice_device *device, const struct sluice_kv_write *write);

    /* The device's own plan struct starts with the one in kernels/plan.h. */
    struct sluice_plan *(*plan_create)(struct sluice_device *device,
                                       const struct sluice_plan_options *options);
    void (*plan_destroy)(struct sluice_plan *plan);
    bool (*plan_set)(struct sluice_plan *plan, const struct sluice_batch *batch);

    bool (*attend)(struct sluice_plan *plan, const struct sluice_input *input,
                   const struct sluice_output *output);
    bool (*state_reset)(struct sluice_device *device, const struct sluice_state *state);
    bool (*accumulate)(struct sluice_plan *plan, const struct sluice_input *input,
                       uint32_t key_begin, uint32_t key_end, const struct sluice_state *state);
    bool (*finish)(struct sluice_device *device, const struct sluice_state *state,
                   const struct sluice_output *output);
    bool (*merge)(struct sluice_device *device, const struct sluice_extent *extent,
                  const struct sluice_part *parts, uint32_t part_count,
                  const struct sluice_output *output);

    /* See kernels/backend.h. The device must outlive the backend. */
    struct backend *(*backend_create)(struct sluice_device *device,
                                      const struct backend_options *options);
};

/* sluice_device_open() for the rest of the program. */
struct sluice_device *device_open(const char *name, uint32_t threads, struct error *error);

/* The CUDA module exports one function of this type, under this name. `version` is the caller's
 * SLUICE_VERSION, since the two share these structs. */
typedef struct sluice_device *device_module_open(const char *version, struct error *error);
#define CUDA_MODULE_FILE "libsluice-cuda.so"
#define CUDA_MODULE_ENTRY "sluice_cuda_open"

END_C
