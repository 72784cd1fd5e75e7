/* The engine's thread on the CPU and a tiny model. The linker sends device_open() here, so that a
 * spy can count restarts, keep two steps in flight and fail on request. */
#include "scheduler/engine.h"

#include <semaphore.h>
#include <signal.h>
#include <string.h>

#include "kernels/backend.h"
#include "model/grammar/grammar.h"
#include "tests/support/testing.h"

#define FOLDER "tests/fixtures/tiny-llama"

enum { VOCAB_SIZE = 315, REPLY_COUNT = 8, MAX_PROMPT = 80, REPLY_TOKENS = 100, MAX_ROWS = 64 };
enum { PAGE_BYTES = 2 * 2 * 2 * 64 * 2 * SLUICE_PAGE_TOKENS }; /* layers, K and V, heads, size */

struct spy {
    uint32_t steps_in_flight, failing_wait; /* counted from 1; 0 for none */
    const struct device_ops *real_device;
    const struct backend_ops *real_backend;
    struct device_ops device_ops;
    struct backend_ops backend_ops;
    struct token_result results[2][MAX_ROWS];
    uint32_t submit_count, wait_count, start_count;
    bool saw_signals;
};

struct reply {
    struct sequence *sequence;
    struct engine *cancelling_engine; /* if set, each event is answered with a cancel */
    struct token_logprob results[MAX_PROMPT + REPLY_TOKENS];
    uint32_t result_count;
    enum finish_reason finish;
};

static struct spy spy;
static sem_t woken;

static bool spy_submit(struct backend *backend, const struct step *step, forward_pass *forward,
                       const void *model)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    spy.saw_signals |= !sigismember(&blocked, SIGTERM);
    for (uint32_t i = 0; i < step->sequence_count; i++)
        spy.start_count += step->sequences[i].skipped_tokens != NULL;
    if (!spy.real_backend->submit(backend, step, forward, model)) return false;
    memcpy(spy.results[spy.submit_count++ % 2], spy.real_backend->wait(backend),
           step->output_count * sizeof(struct token_result));
    return true;
}

static const struct token_result *spy_wait(struct backend *backend)
{
    if (++spy.wait_count != spy.failing_wait) return spy.results[(spy.wait_count - 1) % 2];
    error_set(&backend->device->error, "the device fell over");
    return NULL;
}

static struct backend *spy_create(struct sluice_device *device,
                                  const struct backend_options *options)
{
    struct backend *backend = spy.real_device->backend_create(device, options);
    spy.real_backend = backend->ops;
    spy.backend_ops = *backend->ops;
    spy.backend_ops.submit = spy_submit;
    spy.backend_ops.wait = spy_wait;
    backend->ops = &spy.backend_ops;
    backend->max_steps_in_flight = spy.steps_in_flight;
    return backend;
}

typedef struct sluice_device *open_function(const char *name, uint32_t threads,
                                            struct error *error);
open_function real_open __asm__("__real_device_open");
open_function spy_open __asm__("__wrap_device_open");

struct sluice_device *spy_open(const char *name, uint32_t threads, struct error *error)
{
    struct sluice_device *device = real_open(name, threads, error);
    spy.real_device = device->ops;
    spy.device_ops = *device->ops;
    spy.device_ops.backend_create = spy_create;
    device->ops = &spy.device_ops;
    return device;
}

static void wake(void *context)
{
    sem_post(context);
}

static struct engine *load(uint32_t page_count, uint32_t steps_in_flight)
{
    spy = (struct spy){.steps_in_flight = steps_in_flight};
    struct engine_options options = {
        .folder = FOLDER,
        .device = "cpu",
        .threads = 1,
        .max_num_batched_tokens = MAX_ROWS,
        .kv_cache_memory_bytes = (uint64_t)page_count * PAGE_BYTES,
    };
    struct error error;
    struct engine *engine = engine_load(&options, &error);
    if (!engine) fail_msg("%s", error.message);
    return engine;
}

static void start(struct engine *engine)
{
    assert_true(engine_start(engine, wake, &woken, &(struct error){0}));
}

static void submit_with(struct engine *engine, struct reply *reply, uint32_t seed,
                        struct grammar *grammar)
{
    uint32_t prompt[MAX_PROMPT];
    for (uint32_t i = 0; i < MAX_PROMPT; i++)
        prompt[i] = (uint32_t)(random_bits(seed, i) % engine_info(engine)->vocab_size);
    struct generation generation = {
        .prompt = prompt,
        .prompt_length = seed % 4 == 3 ? MAX_PROMPT : 3 + seed,
        .max_tokens = REPLY_TOKENS,
        .sampling = {.key = seed,
                     .temperature = 1,
                     .top_p = 1,
                     .repetition_penalty = 1.2f,
                     .frequency_penalty = 0.3f},
        .grammar = grammar,
        .wants_logprobs = true,
        .scores_prompt = seed % 2,
    };
    *reply = (struct reply){.sequence = engine_submit(engine, &generation, reply)};
    assert_non_null(reply->sequence);
}

static void submit(struct engine *engine, struct reply *reply, uint32_t seed)
{
    submit_with(engine, reply, seed, NULL);
}

static void record(const struct generation_event *event)
{
    struct reply *reply = event->owner;
    assert_int_equal(reply->finish, FINISH_NONE);
    if (reply->cancelling_engine) engine_cancel(reply->cancelling_engine, reply->sequence);
    if (event->kind == EVENT_FINISH)
        reply->finish = event->finish;
    else
        reply->results[reply->result_count++] = event->result.chosen;
}

static enum finish_reason await(struct engine *engine, const struct reply *reply)
{
    while (reply->finish == FINISH_NONE) {
        sem_wait(&woken);
        engine_take_events(engine, record);
    }
    return reply->finish;
}

/* The later half, which are the first to be preempted, follow the grammar. */
static void run_all(struct engine *engine, struct reply *replies, struct grammar *grammar)
{
    for (uint32_t i = 0; i < REPLY_COUNT; i++)
        submit_with(engine, &replies[i], i, i < REPLY_COUNT / 2 ? NULL : grammar);
    start(engine);
    for (uint32_t i = 0; i < REPLY_COUNT; i++)
        assert_int_equal(await(engine, &replies[i]), FINISH_LENGTH);
    engine_free(engine);
}

static void assert_preemption_changes_no_bit(struct reply *want, struct grammar *grammar)
{
    struct reply got[REPLY_COUNT];
    run_all(load(100, 1), want, grammar);
    assert_int_equal(spy.start_count, REPLY_COUNT);
    assert_false(spy.saw_signals);
    for (uint32_t steps_in_flight = 1; steps_in_flight <= 2; steps_in_flight++) {
        run_all(load(8, steps_in_flight), got, grammar);
        assert_in_range(spy.start_count, REPLY_COUNT + 1, 3 * REPLY_COUNT);
        for (uint32_t i = 0; i < REPLY_COUNT; i++) {
            assert_true(got[i].result_count >= REPLY_TOKENS);
            assert_memory_equal(got[i].results, want[i].results, sizeof want[i].results);
        }
    }
}

static void preemption_changes_no_bit(void **state)
{
    (void)state;
    struct reply replies[REPLY_COUNT];
    assert_preemption_changes_no_bit(replies, NULL);
}

/* A digit and a letter in turn, for ever. */
static struct grammar *alternating_grammar(const struct lexicon *lexicon)
{
    struct grammar_builder *builder = grammar_begin(lexicon);
    uint32_t middle = grammar_add_point(builder);
    for (size_t i = 0; i < 4; i++) {
        grammar_add_text(builder, GRAMMAR_START, (struct text){&"0123"[i], 1}, middle);
        grammar_add_text(builder, middle, (struct text){&"abcd"[i], 1}, GRAMMAR_START);
    }
    grammar_allow_end(builder, GRAMMAR_START);
    return grammar_finish(builder, &(struct error){0});
}

static void replies_follow_their_grammar_and_preemption_changes_no_bit(void **state)
{
    (void)state;
    struct error error;
    struct tokenizer *tokenizer = tokenizer_load(FOLDER, &error);
    struct lexicon *lexicon = lexicon_create(tokenizer, VOCAB_SIZE, NULL, 0, &error);
    struct grammar *grammar = alternating_grammar(lexicon);
    assert_non_null(grammar);
    struct reply replies[REPLY_COUNT];
    assert_preemption_changes_no_bit(replies, grammar);
    for (const struct reply *reply = replies + REPLY_COUNT / 2; reply < replies + REPLY_COUNT;
         reply++) {
        size_t length = 0;
        for (uint32_t i = reply->result_count - REPLY_TOKENS; i < reply->result_count; i++) {
            struct text text = tokenizer_bytes(tokenizer, reply->results[i].token);
            for (size_t at = 0; at < text.length; at++)
                assert_non_null(memchr(length++ % 2 ? "abcd" : "0123", text.data[at], 4));
        }
        assert_true(length >= REPLY_TOKENS);
    }
    grammar_release(grammar);
    lexicon_free(lexicon);
    tokenizer_free(tokenizer);
}

static void paused_and_cancelled_sequences_hold_up_no_other(void **state)
{
    (void)state;
    struct engine *engine = load(8, 2);
    struct reply paused, cancelled, other;
    submit(engine, &paused, 0);
    submit(engine, &cancelled, 1);
    submit(engine, &other, 0);
    engine_pause(engine, paused.sequence, true);
    engine_cancel(engine, cancelled.sequence);
    start(engine);
    assert_int_equal(await(engine, &other), FINISH_LENGTH);
    assert_int_equal(cancelled.finish, FINISH_CANCELLED);
    assert_int_equal(paused.result_count, 0);
    engine_pause(engine, paused.sequence, false);
    assert_int_equal(await(engine, &paused), FINISH_LENGTH);
    assert_memory_equal(paused.results, other.results, sizeof other.results);
    engine_free(engine);
}

/* The last of these cancels comes while the finish event is being handled. */
static void a_cancel_may_cross_the_finish_event(void **state)
{
    (void)state;
    struct engine *engine = load(8, 2);
    start(engine);
    for (uint32_t seed = 0; seed < REPLY_COUNT; seed++) {
        struct reply reply;
        submit(engine, &reply, seed);
        reply.cancelling_engine = engine;
        assert_in_range(await(engine, &reply), FINISH_LENGTH, FINISH_CANCELLED);
    }
    engine_free(engine);
}

static void a_failed_device_finishes_present_and_later_sequences(void **state)
{
    (void)state;
    struct engine *engine = load(8, 2);
    spy.failing_wait = 5;
    struct reply running, paused, later;
    submit(engine, &running, 0);
    submit(engine, &paused, 1);
    engine_pause(engine, paused.sequence, true);
    assert_null(engine_failure(engine));
    start(engine);
    assert_int_equal(await(engine, &running), FINISH_ENGINE_FAILED);
    assert_int_equal(running.result_count, 4);
    assert_int_equal(await(engine, &paused), FINISH_ENGINE_FAILED);
    assert_string_equal(engine_failure(engine), "the device fell over");
    submit(engine, &later, 2);
    assert_int_equal(await(engine, &later), FINISH_ENGINE_FAILED);
    engine_free(engine);
    assert_int_equal(spy.wait_count, 5);
}

/* The leak checker sees to the sequences. */
static void freeing_a_busy_engine_leaves_no_step_in_flight(void **state)
{
    (void)state;
    for (int started = 0; started <= 1; started++) {
        struct engine *engine = load(8, 2);
        struct reply replies[REPLY_COUNT];
        for (uint32_t i = 0; i < REPLY_COUNT; i++)
            submit(engine, &replies[i], i);
        if (started) {
            start(engine);
            await(engine, &replies[0]);
        }
        engine_free(engine);
        assert_int_equal(spy.wait_count, spy.submit_count);
    }
}

static void the_info_describes_the_model_and_the_pool(void **state)
{
    (void)state;
    struct engine *engine = load(8, 1);
    const struct engine_info *info = engine_info(engine);
    assert_int_equal(info->parameter_count, 155648);
    assert_int_equal(info->cache_tokens, 8 * SLUICE_PAGE_TOKENS);
    assert_int_equal(info->max_model_len, info->cache_tokens);
    assert_int_equal(info->eos_count, 2);
    assert_memory_equal(info->eos_tokens, ((uint32_t[]){305, 306}), 2 * sizeof(uint32_t));
    engine_free(engine);
}

int main(void)
{
    sem_init(&woken, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(preemption_changes_no_bit),
        cmocka_unit_test(replies_follow_their_grammar_and_preemption_changes_no_bit),
        cmocka_unit_test(paused_and_cancelled_sequences_hold_up_no_other),
        cmocka_unit_test(a_cancel_may_cross_the_finish_event),
        cmocka_unit_test(a_failed_device_finishes_present_and_later_sequences),
        cmocka_unit_test(freeing_a_busy_engine_leaves_no_step_in_flight),
        cmocka_unit_test(the_info_describes_the_model_and_the_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
