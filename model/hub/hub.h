/* Finds a model's files: in a folder, in the Hugging Face cache, or by downloading them into it. */
#pragma once

#include "base/error.h"

struct hub_request {
    const char *model;    /* a folder, or a name such as "org/model" */
    const char *revision; /* a branch, tag or commit; NULL for "main" */
    bool skip_weights;    /* only the configuration and the tokenizer are needed */
    const char *cache;    /* NULL, or the folder to use in place of HF_HUB_CACHE */
};

/* Returns the folder that holds the files, which the caller frees. A model that is whole in the
 * cache needs no network. Shows progress on standard error. No other thread may use libcurl. */
char *hub_resolve(const struct hub_request *request, struct error *error);
