#include "tests/kernels/backend_rig.h"

#include <stdlib.h>
#include <string.h>

#include "base/check.h"

static void require(const struct sluice_device *device, bool succeeded)
{
    if (!succeeded) fail_msg("%s", device->error.message);
}

static void start_step(struct backend_rig *rig)
{
    rig->step = (struct step){
        .sequences = rig->sequences,
        .tokens = rig->tokens,
        .outputs = rig->outputs,
        .biases = rig->biases,
        .page_updates = rig->page_updates,
        .masks = rig->masks,
    };
}

struct backend_rig *backend_rig_open(struct sluice_device *device,
                                     const struct backend_shape *shape)
{
    struct backend_rig *rig = calloc(1, sizeof *rig);
    CHECK(rig);
    rig->mask_words = token_mask_words(shape->vocab_size);
    rig->masks = calloc(RIG_SLOTS, rig->mask_words * sizeof *rig->masks);
    CHECK(rig->masks);
    rig->layout = kv_layout_of(shape);
    CHECK(rig->layout.table_count <= RIG_TABLES);
    struct backend_options options = {*shape, {RIG_SLOTS, RIG_ROWS, RIG_CONTEXT}};
    rig->backend = device->ops->backend_create(device, &options);
    require(device, rig->backend);
    start_step(rig);
    return rig;
}

void backend_rig_close(struct backend_rig *rig)
{
    rig->backend->ops->destroy(rig->backend);
    free(rig->masks);
    free(rig);
}

const struct linear *rig_load_linear(struct backend_rig *rig, enum linear_kind kind,
                                     const struct linear_source *sources)
{
    const struct linear *linear = rig->backend->ops->load_linear(rig->backend, kind, sources);
    require(rig->backend->device, linear);
    return linear;
}

const struct experts *rig_load_experts(struct backend_rig *rig, enum linear_kind kind,
                                       const struct linear_source *sources)
{
    const struct experts *experts = rig->backend->ops->load_experts(rig->backend, kind, sources);
    require(rig->backend->device, experts);
    return experts;
}

const struct vector *rig_load_vector(struct backend_rig *rig, const struct tensor *values)
{
    const struct vector *vector = rig->backend->ops->load_vector(rig->backend, values);
    require(rig->backend->device, vector);
    return vector;
}

void rig_create_pool(struct backend_rig *rig, uint32_t page_count)
{
    rig->page_count = page_count;
    require(rig->backend->device, rig->backend->ops->create_pool(rig->backend, page_count));
}

static void map_page(struct backend_rig *rig, struct page_update update)
{
    rig->pages[update.slot][update.table][update.index] = update.page;
    rig->page_updates[rig->step.page_update_count++] = update;
}

void rig_feed(struct backend_rig *rig, uint32_t slot, const uint32_t *tokens, uint32_t count)
{
    struct step *step = &rig->step;
    CHECK(step->row_count + count <= RIG_ROWS && rig->lengths[slot] + count <= RIG_CONTEXT);
    step->sequences[step->sequence_count++] =
        (struct step_sequence){slot,
                               rig->lengths[slot],
                               count,
                               rig->prompt_lengths[slot],
                               rig->counts_tokens[slot],
                               rig->lengths[slot] == 0 ? rig->tokens : NULL};
    for (uint32_t i = 0; i < count; i++) {
        uint32_t position = rig->lengths[slot]++;
        step->tokens[step->row_count++] = tokens[i];
        if (position % SLUICE_PAGE_TOKENS) continue;
        for (uint32_t table = 0; table < rig->layout.table_count; table++) {
            CHECK(rig->pages_taken < rig->page_count);
            map_page(rig, (struct page_update){slot, table, position / SLUICE_PAGE_TOKENS,
                                               rig->page_count - ++rig->pages_taken});
        }
    }
}

void rig_skip(struct backend_rig *rig, const uint32_t *tokens)
{
    rig->sequences[rig->step.sequence_count - 1].skipped_tokens = tokens;
}

void rig_share(struct backend_rig *rig, uint32_t slot, uint32_t owner, uint32_t page_count)
{
    rig->lengths[slot] = page_count * SLUICE_PAGE_TOKENS;
    for (uint32_t table = 0; table < rig->layout.table_count; table++)
        for (uint32_t index = 0; index < page_count; index++)
            map_page(rig,
                     (struct page_update){slot, table, index, rig->pages[owner][table][index]});
}

struct step_output *rig_ask(struct backend_rig *rig, uint32_t from_end, uint32_t target)
{
    struct step *step = &rig->step;
    step->outputs[step->output_count] = (struct step_output){
        .row = step->row_count - 1 - from_end,
        .sequence = step->sequence_count - 1,
        .target = target,
        .wants_logprobs = true,
        .sampling = plain_sampling,
        .first_bias = step->bias_count,
    };
    return &step->outputs[step->output_count++];
}

void rig_bias(struct backend_rig *rig, uint32_t token, float bias)
{
    CHECK(rig->step.bias_count < COUNT_OF(rig->biases));
    rig->biases[rig->step.bias_count++] = (struct logit_bias){token, bias};
    rig->outputs[rig->step.output_count - 1].bias_count++;
}

void rig_allow(struct backend_rig *rig, uint32_t token)
{
    struct step_output *output = &rig->outputs[rig->step.output_count - 1];
    if (!output->has_mask) {
        output->has_mask = true;
        output->first_mask_word = rig->step.mask_word_count;
        rig->step.mask_word_count += rig->mask_words;
        memset(rig->masks + output->first_mask_word, 0, rig->mask_words * sizeof *rig->masks);
    }
    mask_add(rig->masks + output->first_mask_word, token);
}

void rig_submit(struct backend_rig *rig, forward_pass *forward, const void *model)
{
    require(rig->backend->device,
            rig->backend->ops->submit(rig->backend, &rig->step, forward, model));
    start_step(rig);
}

const struct token_result *rig_wait(struct backend_rig *rig)
{
    const struct token_result *results = rig->backend->ops->wait(rig->backend);
    require(rig->backend->device, results);
    return results;
}
