/* The parts of a tokenizer, for the files of this folder only. */
#pragma once

#include "model/tokenizer/added_tokens.h"
#include "model/tokenizer/bpe.h"
#include "model/tokenizer/post_processor.h"
#include "model/tokenizer/pre_tokenizer.h"

struct tokenizer {
    struct vocabulary vocabulary;
    struct added_tokens added;
    struct normalizer normalizer;
    struct pre_tokenizer pre_tokenizer;
    struct bpe bpe;
    struct post_processor post_processor;
    struct decoder decoder;
    uint32_t eos_id;
};
