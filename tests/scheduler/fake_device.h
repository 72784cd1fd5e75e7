/* Stands where a backend would, and fails the test on a step that breaks kernels/step.h. Like a
 * real key, a cell of its pages depends on its table and on all the tokens up to its position, and
 * every cell that a row reads through the block tables is checked. An answer is a digest of the
 * tokens that its slot was fed, so whoever knows the request can tell whether those were right. */
#pragma once

#include "scheduler/scheduler.h"

enum {
    FAKE_VOCAB_SIZE = 64,
    FAKE_MASK_WORDS = FAKE_VOCAB_SIZE / MASK_WORD_BITS,
    /* Makes the logits of its own row NaN, and of all who take a row of its chunk from the cache.
     */
    FAKE_POISON_TOKEN = FAKE_VOCAB_SIZE,
};

struct fake_slot {
    uint32_t *tables;  /* [index, table] */
    uint64_t *digests; /* of the tokens up to each position */
    uint32_t length, skipped, last_sampled, poisoned_from;
    bool has_read_spoilt_page;
};

struct fake_device {
    struct scheduler_limits limits;
    uint64_t *pool; /* [page, SLUICE_PAGE_TOKENS] */
    struct fake_slot *slots;
};

void fake_device_init(struct fake_device *device, const struct scheduler_limits *limits);
void fake_device_release(struct fake_device *device);
void fake_device_run(struct fake_device *device, const struct step *step,
                     struct token_result *results);

/* A digest starts at 0, takes each token with random_bits(digest, token), and then this. */
uint64_t fake_digest_finish(uint64_t digest, uint32_t prompt_length, bool counts_tokens);
/* `biases` are the output's own, in any order. `mask` is NULL if it has none. */
struct token_result fake_answer(uint64_t digest, const struct step_output *output,
                                const struct logit_bias *biases, const uint32_t *mask);
