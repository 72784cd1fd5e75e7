/* The control tokens of harmony, the format of gpt-oss. */
#pragma once

#include "model/tokenizer/tokenizer.h"

#define HARMONY_START "<|start|>"
#define HARMONY_CHANNEL "<|channel|>"
#define HARMONY_CONSTRAIN "<|constrain|>"
#define HARMONY_MESSAGE "<|message|>"
#define HARMONY_END "<|end|>"
#define HARMONY_CALL "<|call|>"
#define HARMONY_RETURN "<|return|>"

/* A model speaks harmony if its tokenizer has them all. */
static inline bool harmony_is_spoken(const struct tokenizer *tokenizer)
{
    static const char *const NAMES[] = {HARMONY_START,   HARMONY_CHANNEL, HARMONY_CONSTRAIN,
                                        HARMONY_MESSAGE, HARMONY_END,     HARMONY_CALL,
                                        HARMONY_RETURN};
    uint32_t id;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (!tokenizer_find_token(tokenizer, text_of(NAMES[i]), &id)) return false;
    return true;
}
