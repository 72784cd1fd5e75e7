/* What a model's folder says about chat, found as transformers finds it. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

/* A template's text has no byte-order mark, and its lines end in "\n". One that is missing is
 * empty.
 */
struct template_files {
    struct buffer usual, for_tools;
    json_t *special_tokens; /* an object of strings: bos_token, eos_token and the like */
};

/* Fills a zeroed `files`. `override` is NULL, or takes the place of the model's templates: a file's
 * path, or Jinja itself. Free `files` even on failure. */
MUST_USE bool template_files_read(struct template_files *files, const char *folder,
                                  const char *override, struct error *error);
void template_files_free(struct template_files *files);
