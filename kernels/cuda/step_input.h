/* A step as the kernels read it: one block of memory, packed on the host and uploaded in one copy.
 * Kernels take from it all that changes between steps, so that a graph can be replayed. */
#pragma once

#include "kernels/backend.h"

BEGIN_C

/* In `row_input.cache_slot`: the row only pads the step to the size of a graph. */
#define PADDING_ROW UINT32_MAX

enum token_role { TOKEN_NOT_COUNTED, TOKEN_IN_PROMPT, TOKEN_IN_REPLY };

struct step_header {
    struct token_result *results; /* pinned */
    uint32_t output_count, page_update_count;
};

struct row_input {
    uint32_t token; /* or TOKEN_LAST_SAMPLED */
    enum token_role role;
    uint32_t slot, position;
    uint32_t cache_slot; /* page * SLUICE_PAGE_TOKENS + offset */
};

struct output_input {
    struct step_output request;
    uint32_t slot, position;
};

struct step_input {
    uint32_t row_count, output_count; /* with the padding; the addresses depend on them alone */
    struct step_header *header;
    struct output_input *outputs;
    uint32_t *output_rows;
    struct row_input *rows;
    struct page_update *page_updates;
    struct logit_bias *biases;
};

/* Page numbers, [slot, pages_per_slot]. */
struct block_tables {
    uint32_t *pages;
    uint32_t pages_per_slot;
};

SHARED_INLINE uint32_t *block_table_entry(struct block_tables tables, uint32_t slot, uint32_t index)
{
    return &tables.pages[(size_t)slot * tables.pages_per_slot + index];
}

size_t step_input_bytes(uint32_t row_count, uint32_t output_count, size_t bias_count);
struct step_input step_input_at(void *memory, uint32_t row_count, uint32_t output_count);

/* Fills `input`, which is host memory, and applies the page updates to the host's `tables`. */
void step_input_pack(const struct step_input *input, const struct step *step,
                     struct block_tables tables, struct token_result *results);

END_C
