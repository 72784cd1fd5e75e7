/* A step as a batch for attention, the same on every backend. */
#pragma once

#include "kernels/shape.h"
#include "kernels/step.h"

/* Fills `sequences`, which has room for the step's. `tables` is the host's copy of the block
 * tables, [table, slot_count, pages_per_slot]. */
static inline struct sluice_batch step_attention(const struct step *step,
                                                 const struct backend_shape *shape,
                                                 enum layer_kind kind, const uint32_t *tables,
                                                 uint32_t slot_count, uint32_t pages_per_slot,
                                                 struct sluice_sequence *sequences)
{
    for (uint32_t i = 0; i < step->sequence_count; i++) {
        const struct step_sequence *sequence = &step->sequences[i];
        sequences[i] = (struct sluice_sequence){
            .query_count = sequence->token_count,
            .first_position = (int32_t)sequence->position,
            .key_count = sequence->position + sequence->token_count,
            .table_offset = sequence->slot * pages_per_slot,
        };
    }
    /* One plan serves all the layers of a kind, so it can follow shared pages only in one table. */
    struct kv_layout layout = kv_layout_of(shape);
    size_t table = kind == LAYER_FULL ? 0 : layout.full_table_count;
    bool has_one_table = kind == LAYER_FULL || table + 1 == layout.table_count;
    return (struct sluice_batch){
        .sequences = sequences,
        .sequence_count = step->sequence_count,
        .reach_left = kind == LAYER_FULL ? SLUICE_UNLIMITED : shape->window - 1,
        .host_tables = has_one_table ? tables + table * slot_count * pages_per_slot : NULL,
    };
}
