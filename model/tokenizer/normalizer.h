/* Rewrites the text between added tokens before it is split. */
#pragma once

#include "base/marked_text.h"
#include "model/tokenizer/literal.h"

enum { NORMALIZER_STEPS_MAX = 4 };

struct normalizer_step {
    enum { NORMALIZE_NFC, NORMALIZE_PREPEND, NORMALIZE_REPLACE } kind;
    struct literal prefix;
    struct replacement replacement;
};

struct normalizer {
    struct normalizer_step steps[NORMALIZER_STEPS_MAX];
    size_t step_count;
    size_t shrink_max; /* it makes a text at most this many times shorter, in bytes */
    bool prepends;
};

/* Each step reads one buffer and writes the other. A zeroed one is ready. */
struct normalizer_scratch {
    struct buffer buffers[2];
};

/* Reads any chain of NFC, Prepend and Replace into a zeroed normalizer. */
MUST_USE bool normalizer_load(struct normalizer *normalizer, const json_t *component,
                              struct error *error);

/* Points `text` at its normal form, which lasts until `scratch` is used again. Fails when memory
 * runs out. */
MUST_USE bool normalizer_apply(const struct normalizer *normalizer, struct text *text,
                               struct normalizer_scratch *scratch);

/* Appends the normal form of `text`, which is a part of `marked`, and keeps track of what is
 * quoted. A character is not composed across the edge of a quote. */
MUST_USE bool normalizer_apply_marked(const struct normalizer *normalizer, struct text text,
                                      const struct marked_text *marked,
                                      struct normalizer_scratch *scratch, struct marked_text *out);

void normalizer_scratch_free(struct normalizer_scratch *scratch);
