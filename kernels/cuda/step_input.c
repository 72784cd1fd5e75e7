#include "kernels/cuda/step_input.h"

size_t step_input_bytes(uint32_t row_count, uint32_t output_count, size_t bias_count)
{
    return sizeof(struct step_header) +
           output_count * (sizeof(struct output_input) + sizeof(uint32_t)) +
           row_count * (sizeof(struct row_input) + sizeof(struct page_update)) +
           bias_count * sizeof(struct logit_bias);
}

struct step_input step_input_at(void *memory, uint32_t row_count, uint32_t output_count)
{
    struct step_input input = {row_count, output_count, .header = memory};
    input.outputs = (void *)(input.header + 1);
    input.output_rows = (void *)(input.outputs + output_count);
    input.rows = (void *)(input.output_rows + output_count);
    input.page_updates = (void *)(input.rows + row_count);
    input.biases = (void *)(input.page_updates + row_count);
    return input;
}

static enum token_role role_at(const struct step_sequence *sequence, uint32_t position)
{
    if (!sequence->counts_tokens) return TOKEN_NOT_COUNTED;
    return position < sequence->prompt_length ? TOKEN_IN_PROMPT : TOKEN_IN_REPLY;
}

static void pack_rows(const struct step_input *input, const struct step *step,
                      struct block_tables tables)
{
    uint32_t row = 0;
    for (uint32_t i = 0; i < step->sequence_count; i++) {
        const struct step_sequence *sequence = &step->sequences[i];
        uint32_t end = sequence->position + sequence->token_count;
        for (uint32_t position = sequence->position; position < end; position++, row++) {
            uint32_t page =
                *block_table_entry(tables, sequence->slot, position / SLUICE_PAGE_TOKENS);
            input->rows[row] = (struct row_input){
                .token = step->tokens[row],
                .role = role_at(sequence, position),
                .slot = sequence->slot,
                .position = position,
                .cache_slot = page * SLUICE_PAGE_TOKENS + position % SLUICE_PAGE_TOKENS,
            };
        }
    }
    for (; row < input->row_count; row++)
        input->rows[row] = (struct row_input){.cache_slot = PADDING_ROW};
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
    *input->header = (struct step_header){results, step->output_count, step->page_update_count};
    for (uint32_t i = 0; i < step->page_update_count; i++) {
        struct page_update update = step->page_updates[i];
        *block_table_entry(tables, update.slot, update.index) = update.page;
        input->page_updates[i] = update;
    }
    for (uint32_t i = 0; i < step->bias_count; i++)
        input->biases[i] = step->biases[i];
    pack_rows(input, step, tables);
    pack_outputs(input, step);
}
