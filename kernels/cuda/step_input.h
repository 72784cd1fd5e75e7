/* A step as the kernels read it: one block of memory, packed on the host and uploaded in one copy.
 * Kernels take from it all that changes between steps, so that a graph can be replayed. */
#pragma once

#include "kernels/backend.h"

BEGIN_C

/* As a cache slot: the row only pads the step to the size of a graph. */
#define PADDING_ROW UINT32_MAX

enum token_role { TOKEN_NOT_COUNTED, TOKEN_IN_PROMPT, TOKEN_IN_REPLY };

struct step_counts {
    uint32_t rows, outputs, biases, page_updates, skipped_tokens, mask_words;
};

struct step_header {
    struct token_result *results; /* pinned */
    struct step_counts counts;    /* without the padding */
};

struct row_input {
    uint32_t token; /* or TOKEN_LAST_SAMPLED */
    enum token_role role;
    uint32_t slot, position;
};

struct output_input {
    struct step_output request;
    uint32_t slot, position;
};

/* A token that is counted though no row feeds it. */
struct skipped_token {
    uint32_t token, slot;
    enum token_role role;
};

struct step_input {
    uint32_t row_count, output_count; /* with the padding; the addresses depend on them alone */
    struct step_header *header;
    struct output_input *outputs;
    uint32_t *output_rows;
    struct row_input *rows;
    uint32_t *cache_slots;     /* [table, row]: page * SLUICE_PAGE_TOKENS + offset */
    struct logit_bias *biases; /* followed by the page updates, skipped tokens and masks */
};

SHARED_INLINE struct page_update *step_page_updates(const struct step_input *input)
{
    return (struct page_update *)(input->biases + input->header->counts.biases);
}

SHARED_INLINE struct skipped_token *step_skipped_tokens(const struct step_input *input)
{
    return (struct skipped_token *)(step_page_updates(input) + input->header->counts.page_updates);
}

SHARED_INLINE uint32_t *step_mask_words(const struct step_input *input)
{
    return (uint32_t *)(step_skipped_tokens(input) + input->header->counts.skipped_tokens);
}

/* Page numbers, [table, slot, pages_per_slot]. */
struct block_tables {
    uint32_t *pages;
    uint32_t table_count, slot_count, pages_per_slot;
};

SHARED_INLINE uint32_t *block_table(struct block_tables tables, uint32_t table, uint32_t slot)
{
    return tables.pages + ((size_t)table * tables.slot_count + slot) * tables.pages_per_slot;
}

struct step_counts step_counts_of(const struct step *step);
/* These two take counts that include the padding. */
size_t step_input_bytes(struct step_counts counts, uint32_t table_count);
struct step_input step_input_at(void *memory, struct step_counts counts, uint32_t table_count);

/* Fills `input`, which is host memory, and applies the page updates to the host's `tables`. */
void step_input_pack(const struct step_input *input, const struct step *step,
                     struct block_tables tables, struct token_result *results);

END_C
