#include "scheduler/engine.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/random.h>

#include "model/model.h"
#include "model/self_check.h"
#include "scheduler/mailbox.h"
#include "scheduler/sizing.h"

enum { SLOW_LOAD_BYTES = 1000 * 1000 * 1000 }; /* less loads in about a second */

struct engine {
    struct engine_info info;
    struct checkpoint checkpoint; /* closed once it is loaded */
    struct sluice_device *device;
    struct model *model;
    struct scheduler scheduler;
    struct mailbox mailbox;
    struct stats_board board;

    pthread_t thread;
    bool started;
    void (*wake)(void *context);
    void *wake_context;
    atomic_bool failed;
    struct error failure; /* never written once `failed` is set */
};

/* Loading */

static struct sizing_facts estimate_facts(const struct checkpoint *checkpoint,
                                          struct sluice_device *device)
{
    const struct model_config *config = &checkpoint->config;
    struct sluice_kv_format format = {config->shape.kv_heads, config->shape.head_size, SLUICE_BF16};
    struct kv_layout layout = kv_layout_of(&config->shape);
    uint64_t staging_bytes = device->is_host ? checkpoint_staging_bytes(checkpoint) : 0;
    return (struct sizing_facts){
        .is_host = device->is_host,
        .memory = device->ops->memory(device),
        .model_bytes = checkpoint->sizes.bytes + staging_bytes,
        .page_bytes = layout.layers_per_page * device->ops->page_bytes(&format),
        .layout = layout,
        .context_length = config->context_length,
    };
}

static bool choose_fp8_cache(struct engine *engine, struct error *error)
{
    if (engine->device->is_host)
        return FAIL(error,
                    "--kv-cache-dtype fp8 runs only on a GPU, and the device is %s: leave it out",
                    engine->device->description);
    engine->checkpoint.config.shape.has_fp8_cache = true;
    return true;
}

/* Sizes twice: by estimate, to refuse early what cannot fit, and again by what loading took. */
static bool load_model(struct engine *engine, const struct engine_options *options,
                       struct scheduler_limits *limits, struct error *error)
{
    struct sluice_device *device = engine->device;
    if (options->int8_weights && !checkpoint_quantize(&engine->checkpoint, device, error))
        return false;
    if (options->fp8_cache && !choose_fp8_cache(engine, error)) return false;
    struct sizing_facts facts = estimate_facts(&engine->checkpoint, device);
    if (!sizing_choose(options, &facts, limits, error)) return false;
    if (!device->is_host && !self_check(device, &engine->checkpoint.config, error)) return false;

    struct backend_limits room = {limits->max_sequences, limits->max_rows, limits->max_context};
    engine->checkpoint.shows_progress = engine->checkpoint.sizes.bytes >= SLOW_LOAD_BYTES;
    engine->model = model_load(&engine->checkpoint, device, &room, error);
    checkpoint_close(&engine->checkpoint);
    if (!engine->model) return false;

    size_t still_free = device->ops->memory(device).free_bytes;
    facts.model_bytes = facts.memory.free_bytes - MIN(still_free, facts.memory.free_bytes);
    facts.page_bytes = model_backend(engine->model)->page_bytes;
    facts.context_length = room.max_context;
    return sizing_choose(options, &facts, limits, error) &&
           model_create_pool(engine->model, limits->page_count, error);
}

static struct engine_info describe(const struct engine *engine)
{
    const struct model_config *config = &engine->checkpoint.config;
    const struct scheduler_limits *limits = &engine->scheduler.limits;
    return (struct engine_info){
        .device = engine->device->description,
        .is_host = engine->device->is_host,
        .parameter_count = engine->checkpoint.sizes.parameter_count,
        .vocab_size = config->shape.vocab_size,
        .max_model_len = limits->max_context,
        .max_num_seqs = limits->max_sequences,
        .max_num_batched_tokens = limits->max_rows,
        .cache_bytes = limits->page_count * model_backend(engine->model)->page_bytes,
        .cache_tokens = (uint64_t)limits->page_count *
                        ROUND_UP(limits->max_context, SLUICE_PAGE_TOKENS) /
                        kv_footprint(&limits->layout, limits->max_context),
        .eos_tokens = config->eos_tokens,
        .eos_count = config->eos_count,
        .stop_names = config->stop_names,
    };
}

static bool load(struct engine *engine, const struct engine_options *options, struct error *error)
{
    if (!checkpoint_open(&engine->checkpoint, options->folder, options->dummy_weights, error))
        return false;
    engine->device = device_open(options->device, options->threads, error);
    struct scheduler_limits limits;
    if (!engine->device || !load_model(engine, options, &limits, error)) return false;
    uint64_t secret;
    if (getentropy(&secret, sizeof secret) != 0)
        return FAIL(error, "cannot get random bytes: %s", strerror(errno));
    uint32_t vocab_size = engine->checkpoint.config.shape.vocab_size;
    if (!scheduler_init(&engine->scheduler, &limits, vocab_size, secret,
                        mailbox_sink(&engine->mailbox)))
        return FAIL_NO_MEMORY(error);
    engine->info = describe(engine);
    return true;
}

struct engine *engine_load(const struct engine_options *options, struct error *error)
{
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    mailbox_init(&engine->mailbox);
    engine->board = (struct stats_board){.mutex = PTHREAD_MUTEX_INITIALIZER};
    if (load(engine, options, error)) return engine;
    engine_free(engine);
    return NULL;
}

/* The engine's thread */

/* Submits the next step, then commits the oldest if the device can take no more. Sets `*idle` if
 * nothing is left to do until an order comes. */
static bool advance(struct engine *engine, bool *idle, struct error *error)
{
    struct scheduler *scheduler = &engine->scheduler;
    const struct step *step = scheduler_plan(scheduler);
    stats_publish(&engine->board, scheduler, step);
    *idle = scheduler->steps_in_flight == 0;
    if (*idle) return true;
    if (step && !model_submit(engine->model, step, error)) return false;
    if (step && scheduler->steps_in_flight < model_backend(engine->model)->max_steps_in_flight)
        return true;
    const struct token_result *results = model_wait(engine->model, error);
    if (results) scheduler_commit(scheduler, results);
    return results != NULL;
}

/* Returns true when the mailbox is closed, and false on a failure. */
static bool serve(struct engine *engine, struct error *error)
{
    bool idle = true;
    while (mailbox_deliver_orders(&engine->mailbox, &engine->scheduler, idle)) {
        if (!advance(engine, &idle, error)) return false;
        enum post_result posted = mailbox_post(&engine->mailbox);
        if (posted == POST_NO_MEMORY) return FAIL_NO_MEMORY(error);
        if (posted == POST_DONE) engine->wake(engine->wake_context);
    }
    /* The device may still be reading what engine_free() is about to free. */
    for (uint32_t i = 0; i < engine->scheduler.steps_in_flight; i++)
        if (!model_wait(engine->model, error)) break;
    return true;
}

static void fail_sequences(struct engine *engine)
{
    scheduler_abort(&engine->scheduler, FINISH_ENGINE_FAILED);
    mailbox_post(&engine->mailbox);
}

static void *run_thread(void *context)
{
    struct engine *engine = context;
    if (!serve(engine, &engine->failure)) {
        atomic_store(&engine->failed, true);
        do {
            fail_sequences(engine);
            engine->wake(engine->wake_context);
        } while (mailbox_deliver_orders(&engine->mailbox, &engine->scheduler, true));
    }
    fail_sequences(engine); /* which hands them back to be freed */
    return NULL;
}

/* The client's calls */

bool engine_start(struct engine *engine, void (*wake)(void *context), void *context,
                  struct error *error)
{
    engine->wake = wake;
    engine->wake_context = context;
    /* The thread inherits this mask and passes it to its workers, so signals reach the client. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pthread_create(&engine->thread, NULL, run_thread, engine);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    engine->started = status == 0;
    return engine->started || FAIL(error, "cannot start the engine's thread: %s", strerror(status));
}

void engine_free(struct engine *engine)
{
    if (!engine) return;
    mailbox_close(&engine->mailbox);
    if (engine->started) pthread_join(engine->thread, NULL);
    mailbox_release(&engine->mailbox);
    scheduler_release(&engine->scheduler);
    model_free(engine->model);
    sluice_device_close(engine->device);
    checkpoint_close(&engine->checkpoint);
    free(engine);
}

const struct engine_info *engine_info(const struct engine *engine)
{
    return &engine->info;
}

struct sequence *engine_submit(struct engine *engine, const struct generation *generation,
                               void *owner)
{
    return mailbox_submit(&engine->mailbox, generation, owner);
}

void engine_cancel(struct engine *engine, struct sequence *sequence)
{
    mailbox_cancel(&engine->mailbox, sequence);
}

void engine_pause(struct engine *engine, struct sequence *sequence, bool paused)
{
    mailbox_pause(&engine->mailbox, sequence, paused);
}

void engine_take_events(struct engine *engine, void (*handle)(const struct generation_event *event))
{
    mailbox_take_events(&engine->mailbox, handle);
}

struct engine_stats engine_stats(struct engine *engine)
{
    return stats_read(&engine->board);
}

const char *engine_failure(struct engine *engine)
{
    return atomic_load(&engine->failed) ? engine->failure.message : NULL;
}
