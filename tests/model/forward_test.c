/* The tiny checkpoints, from their files to their logprobs, on every device. */
#include <stdlib.h>
#include <string.h>

#include "model/json_file.h"
#include "model/model.h"
#include "model/path.h"
#include "scheduler/scheduler.h"
#include "tests/support/devices.h"

enum { STORED_COUNT = 1024, SHORT_COUNT = 160, DUMMY_COUNT = 8, NEIGHBOUR_PROMPT = 5 };

/* Errors against transformers in fp32 may be this many times those of its own bf16 run. */
#define MEDIAN_FACTOR 1.5
#define TAIL_FACTOR 2.0
/* E4M3 has four bits less than bf16. */
#define FP8_FACTOR 16.0

/* One for each family, and then other ways to store and to spell them. */
enum { FAMILY_COUNT = 8 };
static const char *const names[] = {
    "tiny-llama",
    "tiny-gpt-oss",
    "mistral",
    "qwen2",
    "qwen3",
    "qwen3-moe",
    "gemma2",
    "gemma3",
    "sharded-fp16",
    "wide-head-fp32",
    "gpt-oss-bf16",
    "qwen3-moe-fused",
    "gemma3-multimodal",
};

struct fixture {
    const char *name;
    struct checkpoint checkpoint;
    uint32_t count; /* of logprobs; there is one more token */
    uint32_t tokens[STORED_COUNT + 1];
    float fp32[STORED_COUNT], bf16[STORED_COUNT];
};

/* How a text is fed: `rows` of it in each step, beside other sequences that are decoding. */
struct feeding {
    uint32_t rows, neighbours;
};

struct reply {
    uint32_t count;
    uint32_t tokens[STORED_COUNT];
    float logprobs[STORED_COUNT];
    bool finished;
};

static void open_fixture(struct fixture *fixture, const char *name)
{
    struct error error;
    char folder[PATH_MAX], path[PATH_MAX];
    assert_true(path_join(folder, "tests/fixtures", name, &error));
    fixture->name = name;
    if (!checkpoint_open(&fixture->checkpoint, folder, false, &error))
        fail_msg("%s", error.message);
    assert_true(path_join(path, folder, "logprobs.json", &error));
    json_t *root = json_file_read(path, &error);
    json_t *tokens, *fp32, *bf16;
    assert_false(json_unpack(root, "{sososo}", "tokens", &tokens, "fp32", &fp32, "bf16", &bf16));
    assert_int_equal(json_array_size(fp32), STORED_COUNT);
    for (uint32_t i = 0; i <= STORED_COUNT; i++)
        fixture->tokens[i] = (uint32_t)json_integer_value(json_array_get(tokens, i));
    for (uint32_t i = 0; i < STORED_COUNT; i++) {
        fixture->fp32[i] = (float)json_number_value(json_array_get(fp32, i));
        fixture->bf16[i] = (float)json_number_value(json_array_get(bf16, i));
    }
    fixture->count = test_device_is_slow() ? SHORT_COUNT : STORED_COUNT;
    json_decref(root);
}

static void record(void *context, struct sequence *sequence, const struct generation_event *event)
{
    (void)context, (void)sequence;
    struct reply *reply = event->owner;
    if (!reply) return;
    reply->finished = event->kind == EVENT_FINISH;
    if (reply->finished) {
        assert_int_equal(event->finish, FINISH_LENGTH);
        return;
    }
    reply->tokens[reply->count] = event->result.chosen.token;
    reply->logprobs[reply->count++] = event->result.chosen.logprob;
}

static void step_until_finished(struct model *model, struct scheduler *scheduler,
                                const struct reply *reply)
{
    struct error error;
    while (!reply->finished || scheduler->steps_in_flight > 0) {
        const struct step *step = reply->finished ? NULL : scheduler_plan(scheduler);
        if (step && !model_submit(model, step, &error)) fail_msg("%s", error.message);
        if (step && scheduler->steps_in_flight < model_backend(model)->max_steps_in_flight)
            continue;
        const struct token_result *results = model_wait(model, &error);
        if (!results) fail_msg("%s", error.message);
        scheduler_commit(scheduler, results);
    }
}

static struct generation sampled(const uint32_t *prompt, uint32_t length, uint32_t max_tokens)
{
    return (struct generation){
        .prompt = prompt,
        .prompt_length = length,
        .max_tokens = max_tokens,
        .sampling = {.key = prompt[0], .temperature = 1, .top_p = 1, .repetition_penalty = 1},
        .wants_logprobs = true,
    };
}

static void run(struct sluice_device *device, const struct fixture *fixture, struct feeding feeding,
                struct generation generation, struct reply *reply)
{
    uint32_t count = feeding.neighbours + 1, context = 2 * fixture->count;
    struct kv_layout layout = kv_layout_of(&fixture->checkpoint.config.shape);
    struct scheduler_limits limits = {
        .max_sequences = count,
        .max_rows = feeding.neighbours + feeding.rows,
        .max_context = context,
        .page_count = count * kv_pages_for(context) * layout.table_count,
        .layout = layout,
    };
    struct error error;
    struct model *model =
        model_load(&fixture->checkpoint, device,
                   &(struct backend_limits){count, limits.max_rows, context}, &error);
    if (!model || !model_create_pool(model, limits.page_count, &error))
        fail_msg("%s", error.message);
    struct scheduler scheduler;
    assert_true(scheduler_init(&scheduler, &limits, model_shape(model)->vocab_size, 0,
                               (struct event_sink){record, NULL}));

    *reply = (struct reply){0};
    struct sequence *sequences = calloc(count, sizeof *sequences);
    for (uint32_t i = 0; i < count; i++) {
        struct generation neighbour =
            sampled(fixture->tokens + i + 1, NEIGHBOUR_PROMPT, context - NEIGHBOUR_PROMPT);
        bool is_subject = i == feeding.neighbours;
        assert_true(sequence_init(&sequences[i], is_subject ? &generation : &neighbour,
                                  is_subject ? reply : NULL));
        scheduler_add(&scheduler, &sequences[i]);
    }
    step_until_finished(model, &scheduler, reply);

    for (uint32_t i = 0; i < count; i++)
        sequence_release(&sequences[i]);
    free(sequences);
    scheduler_release(&scheduler);
    model_free(model);
}

static void score(struct sluice_device *device, const struct fixture *fixture,
                  struct feeding feeding, struct reply *reply)
{
    struct generation generation = sampled(fixture->tokens, fixture->count + 1, 0);
    generation.scores_prompt = true;
    run(device, fixture, feeding, generation, reply);
    assert_int_equal(reply->count, fixture->count);
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

struct error_spread {
    double median, tail; /* the 50th and the 99th percentile */
};

static struct error_spread spread(const float *got, const float *want, uint32_t count)
{
    double errors[STORED_COUNT];
    for (uint32_t i = 0; i < count; i++) {
        errors[i] = fabs((double)got[i] - want[i]);
        assert_true(isfinite(errors[i]));
    }
    qsort(errors, count, sizeof errors[0], compare_doubles);
    return (struct error_spread){errors[(count - 1) / 2], errors[(count - 1) * 99 / 100]};
}

static bool is_within(const struct fixture *fixture, const float *got, const float *want,
                      double median_factor, double tail_factor)
{
    struct error_spread ours = spread(got, want, fixture->count);
    struct error_spread theirs = spread(fixture->bf16, fixture->fp32, fixture->count);
    print_message("%s: median %.2f, 99th percentile %.2f times the error of transformers in bf16\n",
                  fixture->name, ours.median / theirs.median, ours.tail / theirs.tail);
    return ours.median <= median_factor * theirs.median && ours.tail <= tail_factor * theirs.tail;
}

static bool is_accurate(const struct fixture *fixture, const float *got, const float *want)
{
    return is_within(fixture, got, want, MEDIAN_FACTOR, TAIL_FACTOR);
}

static void assert_fixtures_are_accurate(size_t count, struct feeding feeding)
{
    for (size_t i = 0; i < count; i++) {
        struct fixture fixture;
        struct reply reply;
        open_fixture(&fixture, names[i]);
        score(test_device, &fixture, feeding, &reply);
        if (!is_accurate(&fixture, reply.logprobs, fixture.fp32)) fail_msg("%s", names[i]);
        checkpoint_close(&fixture.checkpoint);
    }
}

static void prefill_is_as_accurate_as_transformers_in_bf16(void **state)
{
    (void)state;
    assert_fixtures_are_accurate(COUNT_OF(names),
                                 (struct feeding){.rows = test_device_is_slow() ? 70 : 600});
}

static void decode_is_as_accurate_as_transformers_in_bf16(void **state)
{
    (void)state;
    /* On an exact device, another test shows that neighbours change nothing. */
    bool has_neighbour = !test_device_is_exact() && !test_device_is_slow();
    assert_fixtures_are_accurate(test_device_is_slow() ? FAMILY_COUNT : COUNT_OF(names),
                                 (struct feeding){.rows = 1, .neighbours = has_neighbour});
}

static void an_fp8_cache_costs_no_more_than_its_lost_bits(void **state)
{
    (void)state;
    if (test_device->is_host) skip();
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        struct fixture fixture;
        struct reply reply;
        open_fixture(&fixture, names[i]);
        fixture.checkpoint.config.shape.has_fp8_cache = true;
        if (test_device_is_slow()) fixture.count /= 2;
        /* Chunks for the prefill kernel, and for every other family single rows in a graph. */
        score(test_device, &fixture, (struct feeding){.rows = i % 2 ? 1 : 35}, &reply);
        if (!is_within(&fixture, reply.logprobs, fixture.fp32, FP8_FACTOR, FP8_FACTOR))
            fail_msg("%s", names[i]);
        checkpoint_close(&fixture.checkpoint);
    }
}

static void blend_rope_further(struct model_config *config)
{
    config->rope[LAYER_FULL].high_turns += 1;
}

static void widen_window(struct model_config *config)
{
    config->shape.window += 1;
}

static void drop_attention_softcap(struct model_config *config)
{
    config->shape.attention_softcap = 0;
}

static void drop_logit_softcap(struct model_config *config)
{
    config->shape.logit_softcap = 0;
}

static void drop_swiglu_limit(struct model_config *config)
{
    config->shape.gating.limit = INFINITY;
}

static void the_accuracy_rule_notices_small_faults(void **state)
{
    (void)state;
    if (test_device_is_slow()) skip();
    static const struct {
        const char *name;
        void (*spoil)(struct model_config *config);
    } faults[] = {
        {"tiny-llama", blend_rope_further},
        {"tiny-gpt-oss", widen_window},
        {"tiny-gpt-oss", drop_swiglu_limit},
        {"mistral", widen_window},
        {"qwen2", widen_window},
        {"gemma2", widen_window},
        {"gemma2", drop_attention_softcap},
        {"gemma2", drop_logit_softcap},
        {"gemma3", widen_window},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct fixture fixture;
        struct reply reply;
        open_fixture(&fixture, faults[i].name);
        fixture.count = SHORT_COUNT;
        faults[i].spoil(&fixture.checkpoint.config);
        score(test_device, &fixture, (struct feeding){.rows = fixture.count}, &reply);
        if (is_accurate(&fixture, reply.logprobs, fixture.fp32)) fail_msg("missed fault %zu", i);
        checkpoint_close(&fixture.checkpoint);
    }
}

static void dummy_weights_give_every_family_finite_logprobs(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct fixture fixture;
        struct reply reply;
        open_fixture(&fixture, names[i]);
        checkpoint_close(&fixture.checkpoint); /* with no files, its weights are dummies */
        fixture.count = DUMMY_COUNT;
        score(test_device, &fixture, (struct feeding){.rows = fixture.count}, &reply);
        assert_true(spread(reply.logprobs, fixture.fp32, fixture.count).median > 0.1);
    }
}

static void sampled_tokens_have_the_logprobs_that_scoring_gives_them(void **state)
{
    (void)state;
    struct fixture fixture;
    struct reply generated, scored;
    open_fixture(&fixture, "tiny-gpt-oss");
    if (test_device_is_slow()) fixture.count /= 3;
    run(test_device, &fixture, (struct feeding){.rows = 1},
        sampled(fixture.tokens, 1, fixture.count), &generated);
    memcpy(fixture.tokens + 1, generated.tokens, sizeof generated.tokens);
    score(test_device, &fixture, (struct feeding){.rows = fixture.count}, &scored);
    assert_true(is_accurate(&fixture, generated.logprobs, scored.logprobs));
    if (test_device_is_exact())
        assert_memory_equal(generated.logprobs, scored.logprobs, sizeof scored.logprobs);
    checkpoint_close(&fixture.checkpoint);
}

static void chunks_neighbours_and_threads_change_no_bit(void **state)
{
    (void)state;
    if (!test_device_is_exact()) skip();
    const struct feeding feedings[] = {{1, 0}, {7, 1}, {33, 5}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct fixture fixture;
        struct reply want, got;
        open_fixture(&fixture, names[i]);
        fixture.count = SHORT_COUNT;
        score(test_device, &fixture, (struct feeding){.rows = fixture.count}, &want);
        for (uint32_t kind = 0; kind < COUNT_OF(feedings); kind++) {
            struct sluice_device *device = test_device_open(kind + 1);
            score(device, &fixture, feedings[kind], &got);
            assert_memory_equal(got.logprobs, want.logprobs, sizeof want.logprobs);
            device->ops->close(device);
        }
        checkpoint_close(&fixture.checkpoint);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prefill_is_as_accurate_as_transformers_in_bf16),
        cmocka_unit_test(decode_is_as_accurate_as_transformers_in_bf16),
        cmocka_unit_test(an_fp8_cache_costs_no_more_than_its_lost_bits),
        cmocka_unit_test(the_accuracy_rule_notices_small_faults),
        cmocka_unit_test(dummy_weights_give_every_family_finite_logprobs),
        cmocka_unit_test(sampled_tokens_have_the_logprobs_that_scoring_gives_them),
        cmocka_unit_test(chunks_neighbours_and_threads_change_no_bit),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
