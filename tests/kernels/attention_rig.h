/* One attention problem laid out on a device, as awkwardly as the API allows: pages shuffled in a
 * pool full of NaN, wild table entries for pages that no row sees, rows at odd strides, and outputs
 * poisoned. Any call that fails, fails the test. */
#pragma once

#include "tests/support/devices.h"

enum { RIG_SEQUENCES = 24, RIG_HEADS = 64 };

enum rig_array { RIG_QUERIES, RIG_KEYS, RIG_VALUES };

struct rig_sequence {
    uint32_t query_count, key_count;
    int32_t first_position;
    uint64_t seed; /* of its queries, keys and values, so that it is the same in any batch */
    /* Its first pages are those of an earlier sequence, which must see all of them. */
    uint32_t shared_pages, parent;
};

struct attention_case {
    struct sluice_kv_format format;
    uint32_t group;
    struct rig_sequence sequences[RIG_SEQUENCES];
    uint32_t sequence_count;
    uint32_t reach_left, reach_right, split_count;
    bool has_no_scratch, is_aligned, hides_tables;
    float scale, softcap;
    bool has_sinks, has_alibi;
    float sinks[RIG_HEADS];
    enum sluice_dtype input_dtype, output_dtype;
    /* If set, gives every element at a position, in place of seeded ones in [-1, 1]. */
    float (*element)(enum rig_array array, int64_t position);
};

struct rig {
    struct sluice_device *device;
    struct attention_case problem;
    struct sluice_extent extent;
    struct sluice_plan *plan;
    struct sluice_input input;
    struct sluice_output output;
    struct sluice_state state;
    uint32_t *host_tables;
    uint32_t page_count; /* of the pool */
    void *allocations[32];
    uint32_t allocation_count;
};

/* What a call wrote, on the host. */
struct answer {
    struct sluice_extent extent;
    float *values; /* [row, head, head_size] */
    float *lse;    /* [row, head] */
};

/* A causal bf16 case with fp32 output and no sequences yet. */
struct attention_case case_of(uint32_t kv_heads, uint32_t group, uint32_t head_size);
/* Adds a sequence whose queries are at its last positions. */
void case_add(struct attention_case *problem, uint32_t query_count, uint32_t key_count);

void rig_open(struct rig *rig, struct sluice_device *device, const struct attention_case *problem);
void rig_close(struct rig *rig);

/* Device memory that the rig frees: a copy of `from`, or NaN if that is NULL. */
void *rig_upload(struct rig *rig, const void *from, size_t bytes);
/* Another poisoned output of the rig's extent, without sinks. */
struct sluice_output rig_new_output(struct rig *rig, enum sluice_dtype dtype);
/* Also checks that nothing between the output's rows was written. */
struct answer rig_read(struct rig *rig, const struct sluice_output *output);

/* Opens a rig, attends once and closes it. */
struct answer answer_on(struct sluice_device *device, const struct attention_case *problem);
void answer_free(struct answer *answer);

#define assert_call(device, call)                                                                  \
    do {                                                                                           \
        if (!(call)) fail_msg("%s: %s", #call, sluice_device_error(device));                       \
    } while (0)
