/* What a fuzz target defines, and checks that several of them make. A failed CHECK is a finding. */
#pragma once

#include <stdint.h>

#include "base/check.h"
#include "base/error.h"
#include "base/text.h"

/* Runs one input, from the repository's root, and returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* `error` was zeroed before the call that failed. */
static inline void check_error_is_one_line(const struct error *error)
{
    struct error masked = *error;
    text_mask_controls(masked.message);
    CHECK(error->message[0] != '\0' && strcmp(masked.message, error->message) == 0);
}
