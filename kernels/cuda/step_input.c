#include "kernels/cuda/step_input.h"

#include <string.h>

static uint32_t skipped_to_count(const struct step_sequence *sequence)
{
    return sequence->counts_tokens && sequence->skipped_tokens ? sequence->position : 0;
}

struct step_counts step_counts_of(const struct step *step)
{
    struct step_counts counts = {
        .rows = step->row_count,
        .outputs = step->output_count,
        .biases = step->bias_count,
        .page_updates = step->page_update_count,
        .mask_words = step->mask_word_count,
    };
    for (uint32_t i = 0; i < step->sequence_count; i++)
        counts.skipped_tokens += skipped_to_count(&step->sequences[i]);
    return counts;
}

size_t step_input_bytes(struct step_counts counts, uint32_t table_count)
{
    return sizeof(struct step_header) +
           counts.outputs * (sizeof(struct output_input) + sizeof(uint32_t)) +
           counts.rows * (sizeof(struct row_input) + table_count * sizeof(uint32_t)) +
           counts.biases * sizeof(struct logit_bias) +
           counts.page_updates * sizeof(struct page_update) +
           counts.skipped_tokens * sizeof(struct skipped_token) +
           counts.mask_words * sizeof(uint32_t);
}

struct step_input step_input_at(void *memory, struct step_counts counts, uint32_t table_count)
{
    struct step_input input = {counts.rows, counts.outputs, .header = memory};
    input.outputs = (void *)(input.header + 1);
    input.output_rows = (void *)(input.outputs + counts.outputs);
    input.rows = (void *)(input.output_rows + counts.outputs);
    input.cache_slots = (void *)(input.rows + counts.rows);
    input.biases = (void *)(input.cache_slots + (size_t)table_count * counts.rows);
    return input;
}

static enum token_role role_at(const struct step_sequence *sequence, uint32_t position)
{
    if (!sequence->counts_tokens) return TOKEN_NOT_COUNTED;
    return position < sequence->prompt_length ? TOKEN_IN_PROMPT : TOKEN_IN_REPLY;
}

static void pack_tokens(const struct step_input *input, const struct step *step)
{
    struct skipped_token *skipped = step_skipped_tokens(input);
    uint32_t row = 0;
    for (uint32_t i = 0; i < step->sequence_count; i++) {
        const struct step_sequence *sequence = &step->sequences[i];
        for (uint32_t position = 0; position < skipped_to_count(sequence); position++)
            *skipped++ = (struct skipped_token){sequence->skipped_tokens[position], sequence->slot,
                                                role_at(sequence, position)};
        uint32_t end = sequence->position + sequence->token_count;
        for (uint32_t position = sequence->position; position < end; position++, row++)
            input->rows[row] = (struct row_input){step->tokens[row], role_at(sequence, position),
                                                  sequence->slot, position};
    }
    for (; row < input->row_count; row++)
        input->rows[row] = (struct row_input){0};
}

static void pack_cache_slots(const struct step_input *input, struct block_tables tables,
                             uint32_t table)
{
    uint32_t *slots = input->cache_slots + (size_t)table * input->row_count;
    uint32_t row = 0;
    for (; row < input->header->counts.rows; row++) {
        uint32_t position = input->rows[row].position;
        const uint32_t *pages = block_table(tables, table, input->rows[row].slot);
        slots[row] = pages[position / SLUICE_PAGE_TOKENS] * SLUICE_PAGE_TOKENS +
                     position % SLUICE_PAGE_TOKENS;
    }
    for (; row < input->row_count; row++)
        slots[row] = PADDING_ROW;
}

static void pack_outputs(const struct step_input *input, const struct step *step)
{
    for (uint32_t i = 0; i < step->output_count; i++) {
        const struct row_input *row = &input->rows[step->outputs[i].row];
        input->outputs[i] = (struct output_input){step->outputs[i], row->slot, row->position};
        input->output_rows[i] = step->outputs[i].row;
    }
    for (uint32_t i = step->output_count; i < input->output_count; i++)
        input->output_rows[i] = 0;
}

void step_input_pack(const struct step_input *input, const struct step *step,
                     struct block_tables tables, struct token_result *results)
{
    *input->header = (struct step_header){results, step_counts_of(step)};
    for (uint32_t i = 0; i < step->page_update_count; i++) {
        struct page_update update = step->page_updates[i];
        block_table(tables, update.table, update.slot)[update.index] = update.page;
        step_page_updates(input)[i] = update;
    }
    for (uint32_t i = 0; i < step->bias_count; i++)
        input->biases[i] = step->biases[i];
    if (step->mask_word_count > 0)
        memcpy(step_mask_words(input), step->masks, step->mask_word_count * sizeof *step->masks);
    pack_tokens(input, step);
    for (uint32_t table = 0; table < tables.table_count; table++)
        pack_cache_slots(input, tables, table);
    pack_outputs(input, step);
}
