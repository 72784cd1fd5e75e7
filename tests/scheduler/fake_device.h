/* Stands where a backend would, and fails the test on a step that breaks kernels/step.h. Its pages
 * hold token ids, and an answer is a digest of all that its row read through the block table. So
 * whoever knows the tokens can tell whether a position saw exactly those. */
#pragma once

#include "scheduler/scheduler.h"

enum {
    FAKE_VOCAB_SIZE = 64,
    FAKE_POISON_TOKEN = FAKE_VOCAB_SIZE, /* makes the logits of its own row NaN */
};

struct fake_slot {
    uint32_t *table;
    uint32_t length, last_sampled;
};

struct fake_device {
    struct scheduler_limits limits;
    uint32_t *pool; /* [page, SLUICE_PAGE_TOKENS] */
    struct fake_slot *slots;
};

void fake_device_init(struct fake_device *device, const struct scheduler_limits *limits);
void fake_device_release(struct fake_device *device);
void fake_device_run(struct fake_device *device, const struct step *step,
                     struct token_result *results);

/* The digest of no tokens. Each token read is then folded in with random_bits(digest, token). */
uint64_t fake_digest_start(uint32_t prompt_length, bool counts_tokens);
/* `biases` are the output's own, in any order. */
struct token_result fake_answer(uint64_t digest, const struct step_output *output,
                                const struct logit_bias *biases);
