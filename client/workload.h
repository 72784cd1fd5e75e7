/* The requests of one run. They are made beforehand, so that the work delays no measurement. */
#pragma once

#include "client/target.h"

struct workload_recipe {
    const struct bench_options *options;
    const struct target *target;
    json_t *model;         /* a string */
    const json_t *dataset; /* NULL for random prompts */
    size_t first_prompt;   /* of the dataset, which is read round and round */
    uint32_t count;
    uint64_t key; /* the same one gives the same prompts and times */
};

struct planned_request {
    size_t offset, length;    /* in the workload's bytes */
    uint32_t input_tokens;    /* 0 unless the prompt is token ids */
    uint32_t promised_tokens; /* the reply's length under ignore_eos, else 0 */
};

struct workload {
    uint32_t count;
    struct planned_request *requests;
    double *due_s; /* from the start of the run */
    struct buffer bytes;
};

/* Call workload_free() whatever the result. */
MUST_USE bool workload_make(struct workload *workload, const struct workload_recipe *recipe,
                            struct error *error);
void workload_free(struct workload *workload);

void workload_shuffle(json_t *dataset, uint64_t key);
