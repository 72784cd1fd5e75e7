/* This build's entries in `struct cpu_kernels`, which states their contracts. */
#pragma once

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/vector.h"

void PER_BUILD(round_to_int16)(const struct linear *linear, uint32_t span);
void PER_BUILD(store_row)(struct operands rows, uint32_t row, const float *values);
void PER_BUILD(normalise)(float *normed, const float *values, uint32_t width, const float *gains,
                          float epsilon);
void PER_BUILD(multiply_panel)(const struct product *product, uint32_t panel, uint32_t first_row,
                               uint32_t row_count);
void PER_BUILD(attend)(const struct attention_task *task);
bool PER_BUILD(scan_logits)(struct logits *logits);
void PER_BUILD(penalise)(const struct logits *logits, const uint32_t *counts,
                         const struct sampling *sampling);
double PER_BUILD(weigh)(const struct logits *logits, float temperature, float least, float *weights,
                        float *group_sums);
struct tally PER_BUILD(tally)(const struct logits *logits, float least, const float *weights,
                              float *group_sums);
uint32_t PER_BUILD(gather)(const struct logits *logits, float least, float most, uint32_t *tokens);
