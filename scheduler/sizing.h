/* Turns the options that were given into the engine's limits, and fills in the rest. */
#pragma once

#include "kernels/device.h"
#include "scheduler/engine.h"
#include "scheduler/scheduler.h"

struct sizing_facts {
    bool is_host;
    struct device_memory memory; /* before the model is loaded */
    uint64_t model_bytes;        /* what loading takes of it */
    size_t page_bytes;
    struct kv_layout layout;
    uint32_t context_length; /* the model's */
};

/* An error names the option to change. */
MUST_USE bool sizing_choose(const struct engine_options *options, const struct sizing_facts *facts,
                            struct scheduler_limits *limits, struct error *error);
