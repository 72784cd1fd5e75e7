/* The tokens, such as a BOS, that a tokenizer puts around a text. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

struct post_processor {
    struct buffer before, after; /* uint32_t ids */
    bool has_template;
};

/* Reads ByteLevel, which adds nothing, and TemplateProcessing. Every id must be below `id_limit`.
 * Free it even on failure. */
MUST_USE bool post_processor_load(struct post_processor *processor, const json_t *component,
                                  uint32_t id_limit, struct error *error);
void post_processor_free(struct post_processor *processor);
