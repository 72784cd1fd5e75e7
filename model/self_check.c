#include "model/self_check.h"

#include <math.h>
#include <string.h>

#include "kernels/reference/reference.h"
#include "model/model.h"

enum {
    PREFILL_COUNT = 72,
    DECODE_COUNT = 8,
    TOKEN_COUNT = PREFILL_COUNT + DECODE_COUNT,
    PAGES_PER_TABLE = DIVIDE_UP(TOKEN_COUNT, SLUICE_PAGE_TOKENS),
    LAYER_COUNT = 2,
    PAGE_COUNT = LAYER_COUNT * PAGES_PER_TABLE, /* a layer may have a table to itself */
    VOCAB_SIZE = 100,
    WIDTH = 64,
    WINDOW = 5,
    /* Where a router is nearly tied, rounding may choose another expert. Only the last layer has
     * experts, so that changes one position. A faulty kernel changes all those of a step's kind. */
    MOST_REROUTED = DECODE_COUNT / 2,
};

/* Low enough to be reached by values of order one. */
#define SMALL_CAP 2.0f
#define ROPE_SCALE 1.1

/* Rounding to bf16 moves a logprob by a few hundredths; a faulty kernel, by tenths or more. */
#define TOLERANCE 0.15f
/* An fp8 cache, which the reference lacks, moves the worst one by up to 0.27. */
#define FP8_TOLERANCE 0.5f

static uint32_t token_at(uint32_t position)
{
    return (uint32_t)(random_bits(0, position) % VOCAB_SIZE);
}

/* Scores positions from `begin` to `end` in one step. */
static bool score(struct model *model, uint32_t begin, uint32_t end, struct token_result *results,
                  struct error *error)
{
    uint32_t count = end - begin, tokens[TOKEN_COUNT];
    struct step_output outputs[TOKEN_COUNT];
    struct page_update pages[PAGE_COUNT];
    for (uint32_t row = 0; row < count; row++) {
        tokens[row] = token_at(begin + row);
        outputs[row] = (struct step_output){.row = row,
                                            .target = token_at(begin + row + 1),
                                            .wants_logprobs = true,
                                            .top_count = MAX_TOP_LOGPROBS};
    }
    uint32_t page_count = kv_layout_of(model_shape(model)).table_count * PAGES_PER_TABLE;
    for (uint32_t i = 0; i < page_count; i++)
        pages[i] = (struct page_update){
            .table = i / PAGES_PER_TABLE, .index = i % PAGES_PER_TABLE, .page = PAGE_COUNT - 1 - i};
    struct step step = {
        .sequences = &(struct step_sequence){.position = begin,
                                             .token_count = count,
                                             .prompt_length = TOKEN_COUNT},
        .tokens = tokens,
        .outputs = outputs,
        .page_updates = pages,
        .sequence_count = 1,
        .row_count = count,
        .output_count = count,
        .page_update_count = begin == 0 ? page_count : 0,
    };
    if (!model_submit(model, &step, error)) return false;
    const struct token_result *answers = model_wait(model, error);
    if (answers) memcpy(results + begin, answers, count * sizeof *answers);
    return answers != NULL;
}

/* The real model's operations and head size, at sizes that the reference runs in a moment. */
static struct model_config miniature(const struct model_config *real)
{
    const struct backend_shape *shape = &real->shape;
    struct model_config config = *real;
    config.shape = (struct backend_shape){
        .layer_count = LAYER_COUNT,
        .vocab_size = VOCAB_SIZE,
        .hidden_size = WIDTH,
        .mlp_size = WIDTH,
        .query_heads = 4,
        .kv_heads = 2,
        .head_size = shape->head_size,
        .norm_epsilon = 1e-6f,
        .embedding_scale = real->traits.scales_embedding ? sqrtf(WIDTH) : 1,
        .attention_scale = 1 / sqrtf((float)shape->head_size),
        .attention_softcap = shape->attention_softcap > 0 ? SMALL_CAP : 0,
        .logit_softcap = shape->logit_softcap > 0 ? 2 * SMALL_CAP : 0,
        .gating = {shape->gating.function, SMALL_CAP},
        .window = shape->window > 0 ? WINDOW : 0,
        .layer_kinds = {has_layers(shape, LAYER_WINDOW) ? LAYER_WINDOW : LAYER_FULL,
                        has_layers(shape, LAYER_FULL) ? LAYER_FULL : LAYER_WINDOW},
    };
    if (shape->experts.count > 0)
        config.shape.experts = (struct expert_shape){4, 2, WIDTH, shape->experts.softmax_over_all};
    config.layer_has_experts[0] = false;
    config.layer_has_experts[1] = shape->experts.count > 0;
    for (size_t kind = 0; kind < LAYER_KIND_COUNT; kind++)
        if (config.rope[kind].scale != 1) config.rope[kind].scale = ROPE_SCALE;
    return config;
}

static bool run(struct sluice_device *device, const struct checkpoint *checkpoint,
                struct token_result *results, struct error *error)
{
    struct backend_limits limits = {1, PREFILL_COUNT, TOKEN_COUNT};
    struct model *model = model_load(checkpoint, device, &limits, error);
    bool ok = model && model_create_pool(model, PAGE_COUNT, error) &&
              score(model, 0, PREFILL_COUNT, results, error);
    for (uint32_t position = PREFILL_COUNT; ok && position < TOKEN_COUNT; position++)
        ok = score(model, position, position + 1, results, error);
    model_free(model);
    return ok;
}

static bool compare_logprob(float got, float want, float tolerance, uint32_t position,
                            struct error *error)
{
    return fabsf(got - want) <= tolerance ||
           FAIL(error, "a logprob at position %u is %g, where the reference has %g", position,
                (double)got, (double)want);
}

/* Near ties may swap the best tokens, so only their logprobs are compared. */
static bool compare_position(const struct token_result *got, const struct token_result *want,
                             float tolerance, uint32_t position, struct error *error)
{
    bool ok =
        compare_logprob(got->chosen.logprob, want->chosen.logprob, tolerance, position, error);
    for (uint32_t rank = 0; ok && rank < MAX_TOP_LOGPROBS; rank++)
        ok = compare_logprob(got->top[rank].logprob, want->top[rank].logprob, tolerance, position,
                             error);
    return ok;
}

static bool compare(const struct token_result *got, const struct token_result *want,
                    float tolerance, uint32_t most_different, struct error *error)
{
    uint32_t different = 0;
    for (uint32_t at = 0; at < TOKEN_COUNT && different <= most_different; at++) {
        if (got[at].chosen.token != want[at].chosen.token)
            return FAIL(error, "the logits at position %u are not finite", at);
        different += !compare_position(&got[at], &want[at], tolerance, at, error);
    }
    return different <= most_different;
}

static bool agrees(struct sluice_device *device, const struct checkpoint *checkpoint,
                   const struct token_result *want, struct error *error)
{
    const struct backend_shape *shape = &checkpoint->config.shape;
    struct token_result got[TOKEN_COUNT];
    return run(device, checkpoint, got, error) &&
           compare(got, want, shape->has_fp8_cache ? FP8_TOLERANCE : TOLERANCE,
                   shape->experts.count > 0 ? MOST_REROUTED : 0, error);
}

bool self_check(struct sluice_device *device, const struct model_config *real, struct error *error)
{
    struct model_config config = miniature(real);
    struct checkpoint checkpoint;
    if (!checkpoint_from_config(&checkpoint, &config, error)) return false;
    struct token_result want[TOKEN_COUNT];
    struct sluice_device *reference = reference_device_open(error);
    if (!reference) return false;
    bool ok = run(reference, &checkpoint, want, error) && agrees(device, &checkpoint, want, error);
    reference->ops->close(reference);
    if (ok && real->shape.has_fp8_cache) {
        checkpoint.config.shape.has_fp8_cache = true;
        ok = agrees(device, &checkpoint, want, error);
    }
    if (!ok) error_prefix(error, "%s failed its self-check", device->description);
    return ok;
}
