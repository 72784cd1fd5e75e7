/* The regular expressions in a tokenizer.json are written for Oniguruma, and run here on PCRE2. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"
#include "base/text.h"

/* Syntax that the two libraries may read differently is an error that quotes it. The caller frees
 * the result with pcre2_code_free(). */
pcre2_code *pattern_compile(struct text pattern, struct error *error);
pcre2_code *pattern_compile_literal(struct text literal, struct error *error);
