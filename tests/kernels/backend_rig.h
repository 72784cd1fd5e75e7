/* A backend with a step under construction. Any call that fails, fails the test. */
#pragma once

#include "kernels/backend.h"
#include "tests/support/devices.h"

enum { RIG_SLOTS = 40, RIG_ROWS = 320, RIG_CONTEXT = 352, RIG_TABLES = 3 };

struct backend_rig {
    struct backend *backend;
    struct kv_layout layout;
    struct step step;
    uint32_t lengths[RIG_SLOTS]; /* tokens fed so far */
    uint32_t prompt_lengths[RIG_SLOTS];
    bool counts_tokens[RIG_SLOTS];
    uint32_t page_count, pages_taken;
    uint32_t pages[RIG_SLOTS][RIG_TABLES][RIG_CONTEXT / SLUICE_PAGE_TOKENS];

    struct step_sequence sequences[RIG_SLOTS];
    uint32_t tokens[RIG_ROWS];
    struct step_output outputs[RIG_ROWS];
    struct logit_bias biases[RIG_SLOTS * 4];
    uint32_t *masks, mask_words; /* room for RIG_SLOTS masks of that many words */
    struct page_update page_updates[RIG_SLOTS * RIG_TABLES * RIG_CONTEXT / SLUICE_PAGE_TOKENS];
};

/* Greedy, with every filter and penalty off. */
static const struct sampling plain_sampling = {.top_p = 1, .repetition_penalty = 1};

struct backend_rig *backend_rig_open(struct sluice_device *device,
                                     const struct backend_shape *shape);
void backend_rig_close(struct backend_rig *rig);

const struct linear *rig_load_linear(struct backend_rig *rig, enum linear_kind kind,
                                     const struct linear_source *sources);
const struct experts *rig_load_experts(struct backend_rig *rig, enum linear_kind kind,
                                       const struct linear_source *sources);
const struct vector *rig_load_vector(struct backend_rig *rig, const struct tensor *values);
/* After the weights. */
void rig_create_pool(struct backend_rig *rig, uint32_t page_count);

/* Adds a sequence to the step. */
void rig_feed(struct backend_rig *rig, uint32_t slot, const uint32_t *tokens, uint32_t count);
/* Starts a slot on the first pages of another. Feed it next, then name the tokens that it skips. */
void rig_share(struct backend_rig *rig, uint32_t slot, uint32_t owner, uint32_t page_count);
void rig_skip(struct backend_rig *rig, const uint32_t *tokens);
/* Asks for a row of the sequence fed last, counted from its end, with logprobs. */
struct step_output *rig_ask(struct backend_rig *rig, uint32_t from_end, uint32_t target);
/* Adds a bias to the output asked for last. */
void rig_bias(struct backend_rig *rig, uint32_t token, float bias);
/* Lets the output asked for last choose `token`. It chooses only those that are named so. */
void rig_allow(struct backend_rig *rig, uint32_t token);

/* Submits the step and starts a new one. */
void rig_submit(struct backend_rig *rig, forward_pass *forward, const void *model);
const struct token_result *rig_wait(struct backend_rig *rig);
