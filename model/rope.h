/* Rotary position embedding: its settings in config.json, and the frequencies that they give. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "kernels/shape.h"

enum rope_kind { ROPE_DEFAULT, ROPE_LINEAR, ROPE_LLAMA3, ROPE_YARN };

struct rope {
    enum rope_kind kind;
    double theta;
    double scale;  /* of the cosines and sines: 1, but for yarn */
    double factor; /* slows every frequency (linear), or the low ones (llama3 and yarn) */
    /* A wave that turns fewer than `low_turns` times within `original_context` is slowed, one that
     * turns more than `high_turns` times is kept, and those between are blended. */
    double low_turns, high_turns;
    uint32_t original_context;
    bool rounds_ramp; /* yarn: the blend starts and ends at whole pairs */
};

/* Reads the spelling of transformers 4 or 5. `settings` is from settings_create(). */
MUST_USE bool rope_read(struct rope ropes[LAYER_KIND_COUNT], const json_t *settings,
                        uint32_t context_length, struct error *error);

/* Writes head_size / 2 frequencies, in radians a position. */
void rope_frequencies(const struct rope *rope, uint32_t head_size, float *frequencies);
