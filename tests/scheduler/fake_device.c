#include "tests/scheduler/fake_device.h"

#include <stdlib.h>

#include "kernels/dtype.h"
#include "tests/support/testing.h"

void fake_device_init(struct fake_device *device, const struct scheduler_limits *limits)
{
    *device = (struct fake_device){
        .limits = *limits,
        .pool = calloc(limits->page_count, SLUICE_PAGE_TOKENS * sizeof(uint32_t)),
        .slots = calloc(limits->max_sequences, sizeof(struct fake_slot)),
    };
    for (uint32_t slot = 0; slot < limits->max_sequences; slot++)
        device->slots[slot].table = calloc(kv_pages_for(limits->max_context), sizeof(uint32_t));
}

void fake_device_release(struct fake_device *device)
{
    for (uint32_t slot = 0; slot < device->limits.max_sequences; slot++)
        free(device->slots[slot].table);
    free(device->slots);
    free(device->pool);
}

uint64_t fake_digest_start(uint32_t prompt_length, bool counts_tokens)
{
    return random_bits(prompt_length, counts_tokens);
}

struct token_result fake_answer(uint64_t digest, const struct step_output *output,
                                const struct logit_bias *biases)
{
    bool seen[FAKE_VOCAB_SIZE] = {0}, banned[FAKE_VOCAB_SIZE] = {0};
    digest = random_bits(digest, output->sampling.key + output->top_count + output->wants_logprobs);
    for (uint32_t i = 0; i < output->bias_count; i++) {
        assert_false(seen[biases[i].token]);
        seen[biases[i].token] = true;
        banned[biases[i].token] = biases[i].bias == -INFINITY;
        digest += random_bits(biases[i].token, float_bits(biases[i].bias));
    }
    uint32_t token = digest % FAKE_VOCAB_SIZE;
    while (banned[token])
        token = (token + 1) % FAKE_VOCAB_SIZE;
    return (struct token_result){
        .chosen.token = output->target == TOKEN_TO_SAMPLE ? token : output->target,
        .top[0].token = (uint32_t)(digest >> 32),
    };
}

static uint32_t *cell(const struct fake_device *device, uint32_t slot, uint32_t position)
{
    uint32_t page = device->slots[slot].table[position / SLUICE_PAGE_TOKENS];
    return &device->pool[page * SLUICE_PAGE_TOKENS + position % SLUICE_PAGE_TOKENS];
}

static void update_tables(struct fake_device *device, const struct step *step)
{
    assert_true(step->page_update_count <= step->row_count);
    for (uint32_t i = 0; i < step->page_update_count; i++) {
        struct page_update update = step->page_updates[i];
        assert_true(update.page < device->limits.page_count);
        assert_true(update.index < kv_pages_for(device->limits.max_context));
        device->slots[update.slot].table[update.index] = update.page;
    }
}

static void write_tokens(struct fake_device *device, const struct step *step)
{
    uint32_t row = 0;
    for (uint32_t i = 0; i < step->sequence_count; i++) {
        const struct step_sequence *sequence = &step->sequences[i];
        for (uint32_t other = 0; other < i; other++)
            assert_int_not_equal(step->sequences[other].slot, sequence->slot);
        struct fake_slot *slot = &device->slots[sequence->slot];
        if (sequence->position == 0) *slot = (struct fake_slot){slot->table, 0, TOKEN_INVALID};
        assert_int_equal(sequence->position, slot->length);
        assert_in_range(sequence->token_count, 1, device->limits.max_context - slot->length);
        for (uint32_t end = row + sequence->token_count; row < end; row++) {
            uint32_t token = step->tokens[row];
            if (token == TOKEN_LAST_SAMPLED) token = slot->last_sampled;
            assert_true(token <= FAKE_POISON_TOKEN);
            *cell(device, sequence->slot, slot->length++) = token;
        }
    }
    assert_int_equal(row, step->row_count);
}

static struct token_result answer(struct fake_device *device, const struct step *step,
                                  const struct step_output *output, uint32_t position)
{
    const struct step_sequence *sequence = &step->sequences[output->sequence];
    uint64_t digest = fake_digest_start(sequence->prompt_length, sequence->counts_tokens);
    for (uint32_t at = 0; at <= position; at++)
        digest = random_bits(digest, *cell(device, sequence->slot, at));
    assert_true(output->first_bias + output->bias_count <= step->bias_count);
    struct token_result result = fake_answer(digest, output, step->biases + output->first_bias);
    bool is_poisoned = *cell(device, sequence->slot, position) == FAKE_POISON_TOKEN;
    if (output->target == TOKEN_TO_SAMPLE) {
        assert_int_equal(position + 1, sequence->position + sequence->token_count);
        device->slots[sequence->slot].last_sampled = is_poisoned ? 0 : result.chosen.token;
    }
    if (is_poisoned) result.chosen.token = TOKEN_INVALID;
    return result;
}

void fake_device_run(struct fake_device *device, const struct step *step,
                     struct token_result *results)
{
    assert_in_range(step->row_count, 1, device->limits.max_rows);
    update_tables(device, step);
    write_tokens(device, step);
    uint32_t sequence = 0, first_row = 0;
    for (uint32_t i = 0; i < step->output_count; i++) {
        const struct step_output *output = &step->outputs[i];
        assert_true(i == 0 || output->row > output[-1].row);
        while (output->row >= first_row + step->sequences[sequence].token_count)
            first_row += step->sequences[sequence++].token_count;
        assert_int_equal(output->sequence, sequence);
        results[i] = answer(device, step, output,
                            step->sequences[sequence].position + output->row - first_row);
    }
}
