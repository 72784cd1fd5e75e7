/* libsluice-attention: paged split-KV attention for prefill and decode, on the CPU or a CUDA GPU.
 *
 * Open a device, write keys and values into pages, describe a batch in a plan, then attend once
 * for each layer. docs/attention.md has the formulas.
 *
 * Memory is the caller's. Pointers marked "device" are host memory on the CPU and CUDA memory on a
 * GPU. There, calls are queued on the device's stream and return at once. One thread at a time may
 * use a device and its plans. A call that fails returns false or NULL, and sluice_device_error()
 * says why. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define SLUICE_PAGE_TOKENS 32u
#define SLUICE_MAX_HEAD_SIZE 512u
#define SLUICE_MAX_KEYS (1u << 30)
#define SLUICE_MAX_MERGE_PARTS 16u
#define SLUICE_UNLIMITED UINT32_MAX

enum sluice_dtype { SLUICE_BF16, SLUICE_FP16, SLUICE_FP32 };

/* Devices */

struct sluice_device;

/* `name` is "cpu", "cuda", or "auto" for CUDA where a GPU is usable. `threads` is for the CPU; 0
 * takes what the process may use. On failure, writes the reason to `message`. */
struct sluice_device *sluice_device_open(const char *name, uint32_t threads, char *message,
                                         size_t message_size);
/* Destroy the device's plans and free its memory first. Takes NULL. */
void sluice_device_close(struct sluice_device *device);
const char *sluice_device_error(const struct sluice_device *device);
/* The cudaStream_t that calls are queued on, to order other work against; NULL on the CPU. */
void *sluice_device_stream(const struct sluice_device *device);

/* For programs with no device memory of their own. Both copies wait for the calls before them. */
void *sluice_device_alloc(struct sluice_device *device, size_t bytes);
void sluice_device_free(struct sluice_device *device, void *memory);
bool sluice_device_upload(struct sluice_device *device, void *to, const void *from, size_t bytes);
bool sluice_device_download(struct sluice_device *device, void *to, const void *from, size_t bytes);

/* A strided [row, head, head_size] array. It needs only the alignment of one element. */
struct sluice_rows {
    void *data; /* device */
    enum sluice_dtype dtype;
    size_t row_stride, head_stride; /* in elements */
};

/* Pages */

struct sluice_kv_format {
    uint32_t kv_heads;
    uint32_t head_size;      /* 1 to SLUICE_MAX_HEAD_SIZE */
    enum sluice_dtype dtype; /* SLUICE_BF16 or SLUICE_FP16 */
};

/* Each page holds K and V of SLUICE_PAGE_TOKENS positions, in a layout private to the device.
 * Pages need no initialising: a slot that no row can see may hold anything. */
struct sluice_pages {
    void *data;         /* device, aligned to 64 bytes */
    size_t page_stride; /* in bytes: a multiple of 64, and at least sluice_page_bytes() */
};

/* A multiple of 64, or 0 for a format that is not valid. */
size_t sluice_page_bytes(struct sluice_device *device, const struct sluice_kv_format *format);

struct sluice_kv_write {
    struct sluice_kv_format format;
    struct sluice_pages pages;
    uint32_t row_count;
    struct sluice_rows keys, values;
    const uint32_t *slots; /* device, [row_count]: page * SLUICE_PAGE_TOKENS + offset, distinct */
};

bool sluice_write_kv(struct sluice_device *device, const struct sluice_kv_write *write);

/* Plans */

struct sluice_plan_options {
    struct sluice_kv_format format;
    uint32_t query_heads; /* a multiple of kv_heads; head h reads KV head h / (their ratio) */
    uint32_t max_sequences, max_rows;
    /* Room for the partials of splits that run in parallel. With less, or none, more splits run
     * one after another, which gives the same bits. */
    size_t scratch_bytes;
};

struct sluice_sequence {
    uint32_t query_count;   /* its rows follow those of the sequence before it; may be 0 */
    int32_t first_position; /* of its first query, where key j is at position j */
    uint32_t key_count;     /* at most SLUICE_MAX_KEYS; may be 0 */
    uint32_t table_offset;  /* key j is in page tables[table_offset + j / SLUICE_PAGE_TOKENS] */
};

/* The query at position i sees the keys i - reach_left <= j <= i + reach_right. Causal attention
 * has a right reach of 0, and a window of W keys a left reach of W - 1. Table entries of pages
 * that no row can see are never followed. */
struct sluice_batch {
    const struct sluice_sequence *sequences; /* host */
    uint32_t sequence_count;
    uint32_t reach_left, reach_right; /* or SLUICE_UNLIMITED */
    /* 0 cuts keys at the device's own boundaries. n cuts the longest sequence into n splits of
     * equal page count and every other at the same positions, even if that leaves splits empty. */
    uint32_t split_count;
    /* Optional: a host copy of the input's `tables`. Then the first pages that sequences have in
     * common are read once for all whose one query reaches key 0. No bit changes. */
    const uint32_t *host_tables;
};

struct sluice_plan;

struct sluice_plan *sluice_plan_create(struct sluice_device *device,
                                       const struct sluice_plan_options *options);
void sluice_plan_destroy(struct sluice_plan *plan);
/* Replaces the plan's batch, for the calls that follow. Copies `batch`; allocates nothing. */
bool sluice_plan_set(struct sluice_plan *plan, const struct sluice_batch *batch);
/* The first split boundary after key `position` in the plan's batch. */
uint32_t sluice_plan_next_split(const struct sluice_plan *plan, uint32_t position);

/* Attention */

/* score = scale * q.k; then softcap * tanh(score / softcap); then score - slope * |i - j|. */
struct sluice_input {
    struct sluice_rows queries; /* may be rounded to the type of the pages */
    struct sluice_pages pages;
    const uint32_t *tables; /* device */
    float scale;
    float softcap;             /* 0 for none */
    const float *alibi_slopes; /* device, [query_heads], or NULL */
};

/* A row that sees no key gives zeros, and an LSE of its sink or of -inf. */
struct sluice_output {
    struct sluice_rows rows;
    float *lse;         /* device, [row, head], or NULL: natural log, sink included */
    const float *sinks; /* device, [head], or NULL: neither scaled nor softcapped, counted once */
};

bool sluice_attend(struct sluice_plan *plan, const struct sluice_input *input,
                   const struct sluice_output *output);

/* Chaining: reset a state, accumulate key ranges in rising order, then finish. That equals
 * sluice_attend(), bit for bit if the ranges are cut at split boundaries. */

struct sluice_extent {
    uint32_t rows, heads, head_size;
};

/* A softmax in progress, with no sink in it. Empty is accumulator 0, maximum -inf and sum 0. */
struct sluice_state {
    struct sluice_extent extent;
    float *accumulator; /* device, [row, head, head_size]: sum of exp(score - maximum) * value */
    float *maximum;     /* device, [row, head] */
    float *sum;         /* device, [row, head]: sum of exp(score - maximum) */
};

bool sluice_state_reset(struct sluice_device *device, const struct sluice_state *state);
/* Adds the visible keys in [key_begin, key_end). Uses none of the plan's scratch. */
bool sluice_accumulate(struct sluice_plan *plan, const struct sluice_input *input,
                       uint32_t key_begin, uint32_t key_end, const struct sluice_state *state);
bool sluice_finish(struct sluice_device *device, const struct sluice_state *state,
                   const struct sluice_output *output);

/* Merging: joins outputs over disjoint sets of keys, as ring attention does. */

/* The output of a call with no sinks. Where its LSE is -inf, its row is not read. */
struct sluice_part {
    struct sluice_rows rows;
    const float *lse; /* device, [row, head] */
};

/* `parts` is a host array of at most SLUICE_MAX_MERGE_PARTS. The output may be one of them. */
bool sluice_merge(struct sluice_device *device, const struct sluice_extent *extent,
                  const struct sluice_part *parts, uint32_t part_count,
                  const struct sluice_output *output);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
