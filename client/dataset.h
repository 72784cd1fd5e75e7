/* Prompts from a file: JSON Lines or one array, of prompts, chats or ShareGPT conversations. */
#pragma once

#include "client/options.h"

/* Returns an array that is not empty, of {"prompt": ..., "max_tokens": N}. A prompt is text, or
 * what only the chosen endpoint takes: a chat's messages, or a completion's token ids.
 * An error names the file and the line. */
json_t *dataset_read(const struct bench_options *options, struct error *error);
