/* Tokens and their logprobs, as OpenAI's dialects spell them. */
#pragma once

#include "server/api/request.h"

/* What names a token. Empty if it is to be named by its id. */
struct text token_name_bytes(const struct request *request, const struct served_model *model,
                             uint32_t token);
void write_token_name(const struct request *request, const struct served_model *model,
                      uint32_t token, struct buffer *out);
/* {"token", "logprob", "bytes", "top_logprobs"} */
void write_token_scores(const struct request *request, const struct served_model *model,
                        const struct token_result *scores, struct buffer *out);
