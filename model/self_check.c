#include "model/self_check.h"

#include <math.h>
#include <string.h>

#include "kernels/reference/reference.h"
#include "model/model.h"

enum {
    TOKEN_COUNT = 72, /* the last is decoded */
    PAGE_COUNT = DIVIDE_UP(TOKEN_COUNT, SLUICE_PAGE_TOKENS),
    VOCAB_SIZE = 100,
};

/* Rounding to bf16 moves a logprob by a few hundredths; a faulty kernel, by tenths or more. */
#define TOLERANCE 0.15f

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
    for (uint32_t index = 0; index < PAGE_COUNT; index++)
        pages[index] = (struct page_update){.index = index, .page = PAGE_COUNT - 1 - index};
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
        .page_update_count = begin == 0 ? PAGE_COUNT : 0,
    };
    if (!model_submit(model, &step, error)) return false;
    const struct token_result *answers = model_wait(model, error);
    if (answers) memcpy(results + begin, answers, count * sizeof *answers);
    return answers != NULL;
}

static bool run(struct sluice_device *device, uint32_t head_size, struct token_result *results,
                struct error *error)
{
    struct checkpoint checkpoint = checkpoint_from_config(&(struct model_config){
        .layer_count = 2,
        .vocab_size = VOCAB_SIZE,
        .hidden_size = 64,
        .mlp_size = 64,
        .query_heads = 4,
        .kv_heads = 2,
        .head_size = head_size,
        .norm_epsilon = 1e-6,
        .rope = {.theta = 10000},
    });
    struct backend_limits limits = {1, TOKEN_COUNT, TOKEN_COUNT};
    struct model *model = model_load(&checkpoint, device, &limits, error);
    bool ok = model && model_create_pool(model, PAGE_COUNT, error) &&
              score(model, 0, TOKEN_COUNT - 1, results, error) &&
              score(model, TOKEN_COUNT - 1, TOKEN_COUNT, results, error);
    model_free(model);
    return ok;
}

static bool compare_logprob(float got, float want, uint32_t position, struct error *error)
{
    return fabsf(got - want) <= TOLERANCE ||
           FAIL(error, "a logprob at position %u is %g, where the reference has %g", position,
                (double)got, (double)want);
}

/* Near ties may swap the best tokens, so only their logprobs are compared. */
static bool compare(const struct token_result *got, const struct token_result *want,
                    struct error *error)
{
    for (uint32_t at = 0; at < TOKEN_COUNT; at++) {
        if (got[at].chosen.token != want[at].chosen.token)
            return FAIL(error, "the logits at position %u are not finite", at);
        if (!compare_logprob(got[at].chosen.logprob, want[at].chosen.logprob, at, error))
            return false;
        for (uint32_t rank = 0; rank < MAX_TOP_LOGPROBS; rank++)
            if (!compare_logprob(got[at].top[rank].logprob, want[at].top[rank].logprob, at, error))
                return false;
    }
    return true;
}

bool self_check(struct sluice_device *device, uint32_t head_size, struct error *error)
{
    struct token_result got[TOKEN_COUNT], want[TOKEN_COUNT];
    struct sluice_device *reference = reference_device_open(error);
    if (!reference) return false;
    bool ok = run(reference, head_size, want, error) && run(device, head_size, got, error) &&
              compare(got, want, error);
    reference->ops->close(reference);
    if (!ok) error_prefix(error, "%s failed its self-check", device->description);
    return ok;
}
