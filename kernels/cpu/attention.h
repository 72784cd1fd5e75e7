/* The CPU's attention entries in `struct device_ops`. */
#pragma once

#include "kernels/device.h"

struct sluice_plan *cpu_plan_create(struct sluice_device *device,
                                    const struct sluice_plan_options *options);
void cpu_plan_destroy(struct sluice_plan *plan);
bool cpu_plan_set(struct sluice_plan *plan, const struct sluice_batch *batch);

bool cpu_attend(struct sluice_plan *plan, const struct sluice_input *input,
                const struct sluice_output *output);
bool cpu_accumulate(struct sluice_plan *plan, const struct sluice_input *input, uint32_t key_begin,
                    uint32_t key_end, const struct sluice_state *state);

bool cpu_finish(struct sluice_device *device, const struct sluice_state *state,
                const struct sluice_output *output);
bool cpu_merge(struct sluice_device *device, const struct sluice_extent *extent,
               const struct sluice_part *parts, uint32_t part_count,
               const struct sluice_output *output);
