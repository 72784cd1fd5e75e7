#include "tests/scheduler/fake_device.h"

#include <stdlib.h>

#include "kernels/dtype.h"
#include "tests/support/testing.h"

void fake_device_init(struct fake_device *device, const struct scheduler_limits *limits)
{
    *device = (struct fake_device){
        .limits = *limits,
        .pool = calloc(limits->page_count, SLUICE_PAGE_TOKENS * sizeof(uint64_t)),
        .slots = calloc(limits->max_sequences, sizeof(struct fake_slot)),
    };
    size_t entries = (size_t)kv_pages_for(limits->max_context) * limits->layout.table_count;
    for (uint32_t slot = 0; slot < limits->max_sequences; slot++) {
        device->slots[slot].tables = calloc(entries, sizeof(uint32_t));
        device->slots[slot].digests = calloc(limits->max_context, sizeof(uint64_t));
    }
}

void fake_device_release(struct fake_device *device)
{
    for (uint32_t slot = 0; slot < device->limits.max_sequences; slot++) {
        free(device->slots[slot].tables);
        free(device->slots[slot].digests);
    }
    free(device->slots);
    free(device->pool);
}

uint64_t fake_digest_finish(uint64_t digest, uint32_t prompt_length, bool counts_tokens)
{
    return digest + random_bits(prompt_length, counts_tokens);
}

/* The first from `start` on that is allowed and not banned, or else the lowest that is allowed. */
static uint32_t choose(uint32_t start, const bool *banned, const uint32_t *mask)
{
    uint32_t lowest = FAKE_VOCAB_SIZE;
    for (uint32_t i = 0; i < FAKE_VOCAB_SIZE; i++) {
        uint32_t token = (start + i) % FAKE_VOCAB_SIZE;
        if (mask && !mask_has(mask, token)) continue;
        if (!banned[token]) return token;
        lowest = MIN(lowest, token);
    }
    assert_true(lowest < FAKE_VOCAB_SIZE);
    return lowest;
}

struct token_result fake_answer(uint64_t digest, const struct step_output *output,
                                const struct logit_bias *biases, const uint32_t *mask)
{
    bool seen[FAKE_VOCAB_SIZE] = {0}, banned[FAKE_VOCAB_SIZE] = {0};
    digest = random_bits(digest, output->sampling.key + output->top_count + output->wants_logprobs);
    for (uint32_t i = 0; i < output->bias_count; i++) {
        assert_false(seen[biases[i].token]);
        seen[biases[i].token] = true;
        banned[biases[i].token] = biases[i].bias == -INFINITY;
        digest += random_bits(biases[i].token, float_bits(biases[i].bias));
    }
    for (uint32_t i = 0; mask && i < FAKE_MASK_WORDS; i++)
        digest = random_bits(digest, mask[i]);
    uint32_t token = choose(digest % FAKE_VOCAB_SIZE, banned, mask);
    return (struct token_result){
        .chosen.token = output->target == TOKEN_TO_SAMPLE ? token : output->target,
        .top[0].token = (uint32_t)(digest >> 32),
    };
}

static uint32_t *entry(const struct fake_device *device, uint32_t slot, uint32_t table,
                       uint32_t index)
{
    return &device->slots[slot].tables[index * device->limits.layout.table_count + table];
}

static uint64_t *cell(const struct fake_device *device, uint32_t slot, uint32_t table,
                      uint32_t position)
{
    size_t page = *entry(device, slot, table, position / SLUICE_PAGE_TOKENS);
    return &device->pool[page * SLUICE_PAGE_TOKENS + position % SLUICE_PAGE_TOKENS];
}

static void update_tables(struct fake_device *device, const struct step *step)
{
    const struct scheduler_limits *limits = &device->limits;
    assert_true(step->page_update_count <=
                limits->layout.table_count *
                    step_page_update_limit(limits->max_rows, limits->max_context));
    for (uint32_t i = 0; i < step->page_update_count; i++) {
        struct page_update update = step->page_updates[i];
        assert_true(update.page < limits->page_count && update.table < limits->layout.table_count &&
                    update.index < kv_pages_for(limits->max_context));
        *entry(device, update.slot, update.table, update.index) = update.page;
    }
}

static void feed(struct fake_slot *slot, uint32_t token)
{
    uint64_t before = slot->length ? slot->digests[slot->length - 1] : 0;
    if (token == FAKE_POISON_TOKEN) slot->poisoned_from = MIN(slot->poisoned_from, slot->length);
    slot->digests[slot->length++] = random_bits(before, token);
}

static void start_slot(struct fake_slot *slot, const struct step_sequence *sequence)
{
    *slot = (struct fake_slot){slot->tables,  slot->digests, 0,    sequence->position,
                               TOKEN_INVALID, UINT32_MAX,    false};
    for (uint32_t i = 0; i < sequence->position; i++)
        feed(slot, sequence->skipped_tokens[i]);
}

/* A spoilt cell holds the complement of its value. */
static void write_cells(struct fake_device *device, const struct step_sequence *sequence)
{
    const struct fake_slot *slot = &device->slots[sequence->slot];
    bool is_spoilt = slot->has_read_spoilt_page || (slot->poisoned_from >= sequence->position &&
                                                    slot->poisoned_from < slot->length);
    for (uint32_t at = sequence->position; at < slot->length; at++)
        for (uint32_t table = 0; table < device->limits.layout.table_count; table++) {
            uint64_t value = slot->digests[at] + table;
            *cell(device, sequence->slot, table, at) = is_spoilt ? ~value : value;
        }
}

static void write_rows(struct fake_device *device, const struct step *step)
{
    uint32_t row = 0;
    for (uint32_t i = 0; i < step->sequence_count; i++) {
        const struct step_sequence *sequence = &step->sequences[i];
        for (uint32_t other = 0; other < i; other++)
            assert_int_not_equal(step->sequences[other].slot, sequence->slot);
        struct fake_slot *slot = &device->slots[sequence->slot];
        if (sequence->skipped_tokens) start_slot(slot, sequence);
        assert_int_equal(sequence->position, slot->length);
        assert_in_range(sequence->token_count, 1, device->limits.max_context - slot->length);
        for (uint32_t end = row + sequence->token_count; row < end; row++) {
            uint32_t token = step->tokens[row];
            if (token == TOKEN_LAST_SAMPLED) token = slot->last_sampled;
            if (token > FAKE_POISON_TOKEN) fail_msg("row %u has no token", row);
            feed(slot, token);
        }
        write_cells(device, sequence);
    }
    assert_int_equal(row, step->row_count);
}

/* Looks at every cell that any of the sequence's rows reads. */
static void check_reads(const struct fake_device *device, const struct step_sequence *sequence)
{
    const struct kv_layout *layout = &device->limits.layout;
    struct fake_slot *slot = &device->slots[sequence->slot];
    for (uint32_t table = 0; table < layout->table_count; table++) {
        bool sees_all = table < layout->full_table_count || sequence->position < layout->window;
        for (uint32_t at = sees_all ? 0 : sequence->position + 1 - layout->window;
             at < slot->length; at++) {
            uint64_t got = *cell(device, sequence->slot, table, at),
                     want = slot->digests[at] + table;
            if (got == want) continue;
            if (got != ~want)
                fail_msg("slot %u reads a wrong key at %u of table %u", sequence->slot, at, table);
            slot->has_read_spoilt_page |= at < slot->skipped;
        }
    }
}

static struct token_result answer(struct fake_device *device, const struct step *step,
                                  const struct step_output *output, uint32_t position)
{
    const struct step_sequence *sequence = &step->sequences[output->sequence];
    const struct fake_slot *slot = &device->slots[sequence->slot];
    uint64_t digest = fake_digest_finish(slot->digests[position], sequence->prompt_length,
                                         sequence->counts_tokens);
    assert_true(output->first_bias + output->bias_count <= step->bias_count);
    assert_true(!output->has_mask ||
                output->first_mask_word + FAKE_MASK_WORDS <= step->mask_word_count);
    struct token_result result =
        fake_answer(digest, output, step->biases + output->first_bias, step_mask(step, output));
    bool is_poisoned = position == slot->poisoned_from || slot->has_read_spoilt_page;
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
    write_rows(device, step);
    for (uint32_t i = 0; i < step->sequence_count; i++)
        check_reads(device, &step->sequences[i]);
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
