/* Rotary position embedding: its settings in config.json, and the frequencies that they give. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

enum rope_kind { ROPE_DEFAULT, ROPE_LINEAR, ROPE_LLAMA3 };

struct rope {
    enum rope_kind kind;
    double theta;
    double factor; /* slows every frequency (linear), or the low ones (llama3) */
    /* llama3: a wave that turns fewer than `low_turns` times within `original_context` is slowed,
     * one that turns more than `high_turns` times is kept, and those between are blended. */
    double low_turns, high_turns;
    uint32_t original_context;
};

/* Reads the spelling of transformers 4 or 5 from the top object of config.json. */
MUST_USE bool rope_read(struct rope *rope, const json_t *config, uint32_t context_length,
                        struct error *error);

/* Writes head_size / 2 frequencies, in radians a position. */
void rope_frequencies(const struct rope *rope, uint32_t head_size, float *frequencies);
