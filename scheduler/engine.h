/* The engine: a model on a device, and a thread that repeats plan, submit, wait and commit.
 *
 * One other thread, the client, calls everything here but engine_info(). None of those calls waits
 * for a step. */
#pragma once

#include "base/error.h"
#include "scheduler/generation.h"
#include "scheduler/stats.h"

struct engine;

enum { ENGINE_MOST_SEQUENCES = 1 << 14, ENGINE_MOST_BATCHED_TOKENS = 1 << 20 };

/* A zero takes a default that suits the device, the model and the options that are given. */
struct engine_options {
    const char *folder; /* holds config.json and the weights */
    const char *device; /* "auto", "cpu" or "cuda" */
    bool dummy_weights, int8_weights;
    bool no_prefix_caching, fp8_cache;
    uint32_t threads;
    uint32_t max_model_len, max_num_seqs, max_num_batched_tokens;
    uint64_t kv_cache_memory_bytes;
    double gpu_memory_utilization;
};

struct engine_info {
    const char *device; /* "CPU, AVX2, 2 threads" */
    bool is_host;
    uint64_t parameter_count;
    uint32_t vocab_size;    /* embedding rows: every token id must be below it */
    uint32_t max_model_len; /* prompt and reply together; the pool holds one such sequence */
    uint32_t max_num_seqs, max_num_batched_tokens;
    uint64_t cache_bytes;
    uint64_t cache_tokens; /* in sequences of max_model_len: window layers make short ones dearer */
    const uint32_t *eos_tokens; /* from config.json and generation_config.json */
    uint32_t eos_count;
    const char *const *stop_names; /* more end tokens, if the tokenizer has them; NULL ends them */
};

/* Loads the model. Nothing runs until engine_start(). */
struct engine *engine_load(const struct engine_options *options, struct error *error);
const struct engine_info *engine_info(const struct engine *engine);

/* The engine's thread calls `wake` once a step, when there are events to take or it has failed. */
MUST_USE bool engine_start(struct engine *engine, void (*wake)(void *context), void *context,
                           struct error *error);
/* Stops the thread after its current step, and frees the engine with all its sequences. */
void engine_free(struct engine *engine);

/* Queues a copy of `generation`. Returns NULL if memory ran out. The sequence's events carry
 * `owner`. The last of them is always one EVENT_FINISH, and the handle is valid until the client
 * has been handed that. */
struct sequence *engine_submit(struct engine *engine, const struct generation *generation,
                               void *owner);
/* Ends the sequence within two steps. Events that were already on their way still arrive. */
void engine_cancel(struct engine *engine, struct sequence *sequence);
/* A paused sequence is left out of steps, and is the first to lose its slot and its pages. */
void engine_pause(struct engine *engine, struct sequence *sequence, bool paused);

/* Hands every waiting event to `handle`, in order. `handle` may submit, cancel and pause. */
void engine_take_events(struct engine *engine,
                        void (*handle)(const struct generation_event *event));

struct engine_stats engine_stats(struct engine *engine);

/* Why the device failed, or NULL. Once it has, every sequence finishes with FINISH_ENGINE_FAILED.
 */
const char *engine_failure(struct engine *engine);
