/* The CUDA runtime behind plain C, so that the same callers run on a GPU (runtime.cu) and in the
 * tests' host emulation. A `struct gpu` is one card and one stream on it, for one thread at a time.
 *
 * Queued calls return nothing. The first one that fails is remembered for good, and gpu_check() and
 * the waits report it. */
#pragma once

#include <stdint.h>

#include "kernels/device.h"

BEGIN_C

struct gpu;
struct gpu_event;
struct gpu_graph;

struct gpu_properties {
    char name[80];
    uint32_t capability; /* 90 for sm_90 */
    uint32_t multiprocessors;
    size_t block_shared_bytes; /* the most that one block may ask for */
};

/* Takes the calling thread's current card, and says why if there is none that can be used. */
struct gpu *gpu_open(struct gpu_properties *properties, struct error *error);
void gpu_close(struct gpu *gpu);
/* Makes the card the calling thread's current one, and returns the cudaStream_t. */
void *gpu_stream(struct gpu *gpu);

/* Remembers a failure, unless there was one before. */
void gpu_fail(struct gpu *gpu, const char *call, const char *cause);
/* Whether every call so far has succeeded. Does not wait. */
MUST_USE bool gpu_check(const struct gpu *gpu, struct error *error);

/* Memory. Running out gives NULL and is not remembered. The frees wait, and take NULL. */

struct device_memory gpu_memory(struct gpu *gpu);
/* Aligned to 256 bytes. */
void *gpu_alloc(struct gpu *gpu, size_t bytes, struct error *error);
void gpu_free(struct gpu *gpu, void *memory);
/* Host memory that kernels may also read and write, at the same address. */
void *gpu_alloc_pinned(struct gpu *gpu, size_t bytes, struct error *error);
void gpu_free_pinned(struct gpu *gpu, void *memory);

/* Queued, in any direction. The host's side must be left alone until the copy has run. */
void gpu_copy(struct gpu *gpu, void *to, const void *from, size_t bytes);
void gpu_fill(struct gpu *gpu, void *to, uint8_t byte, size_t bytes);

/* Waits for all that is queued. */
MUST_USE bool gpu_wait(struct gpu *gpu, struct error *error);

/* An event marks a place in the queue. */

struct gpu_event *gpu_event_create(struct gpu *gpu, struct error *error);
/* Takes NULL. */
void gpu_event_destroy(struct gpu *gpu, struct gpu_event *event);
void gpu_event_record(struct gpu *gpu, struct gpu_event *event);
/* Sleeps until the queue has passed the last record, if there was one. */
MUST_USE bool gpu_event_wait(struct gpu *gpu, struct gpu_event *event, struct error *error);

/* Between begin and end, launches, copies and fills are recorded with their arguments instead of
 * being queued. Nothing may allocate, wait or record an event there. */

void gpu_graph_begin(struct gpu *gpu);
/* NULL after a failure. */
struct gpu_graph *gpu_graph_end(struct gpu *gpu);
void gpu_graph_launch(struct gpu *gpu, struct gpu_graph *graph);
/* Takes NULL. */
void gpu_graph_destroy(struct gpu *gpu, struct gpu_graph *graph);

END_C
