/* The routes that are answered without the engine. Each appends its JSON to `out`. */
#pragma once

#include "server/api/fields.h"
#include "server/api/served_model.h"

/* `body` is NULL for a GET. */
typedef bool query(const json_t *body, const struct served_model *model, struct buffer *out,
                   struct refusal *refusal);

query query_models, query_tokenize, query_detokenize, query_tokenizer_info, query_openapi;
