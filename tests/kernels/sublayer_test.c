/* The sublayers on seeded weights of awkward shapes, against the reference. */
#include <stdlib.h>

#include "base/check.h"
#include "kernels/dtype.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/backend_rig.h"

enum { LAYERS = 2, PAGES = 96, SMALL_SPECS = 3 };

struct layer {
    const struct norm *attention_norm, *mlp_norm;
    const struct linear *qkv, *output, *gate_up, *down;
};

struct toy {
    struct backend_rig *rig;
    struct backend_shape shape;
    const struct linear *table, *head;
    const struct norm *norm;
    struct layer layers[LAYERS];
    struct dice dice;
};

struct toy_spec {
    uint32_t vocab_size, hidden_size, mlp_size, query_heads, kv_heads, head_size;
    bool has_biases, is_tied;
    enum sluice_dtype dtype;
};

static const struct toy_spec specs[] = {
    {256, 128, 256, 4, 2, 64, false, true, SLUICE_BF16},
    {101, 72, 104, 3, 1, 24, true, false, SLUICE_FP32},
    {333, 136, 40, 2, 2, 128, true, false, SLUICE_FP16},
    /* Long sums, which go round a GPU's ring of weights more than once. */
    {21, 2312, 8, 1, 1, 8, false, false, SLUICE_BF16},
    {40, 32, 2312, 4, 1, 6, false, false, SLUICE_BF16},
};

static void forward(struct backend *backend, const void *model)
{
    const struct toy *toy = model;
    backend->ops->embed(backend, toy->table);
    for (uint32_t i = 0; i < LAYERS; i++) {
        const struct layer *layer = &toy->layers[i];
        backend->ops->project_qkv(backend, i, layer->attention_norm, layer->qkv);
        backend->ops->attend(backend, i);
        backend->ops->project_attention(backend, layer->output);
        backend->ops->mlp(backend, layer->mlp_norm, layer->gate_up, layer->down);
    }
    backend->ops->sample(backend, toy->norm, toy->head);
}

/* It starts at an odd address, as a tensor in a file may. */
static struct tensor random_tensor(struct toy *toy, enum sluice_dtype dtype, uint32_t rows,
                                   uint32_t columns, float middle, float spread)
{
    size_t count = (size_t)rows * columns;
    char *memory = malloc(count * dtype_bytes(dtype) + 1);
    CHECK(memory);
    for (size_t i = 0; i < count; i++)
        dtype_store(memory, dtype, i, middle + dice_float(&toy->dice, spread));
    return (struct tensor){memmove(memory + 1, memory, count * dtype_bytes(dtype)), dtype, rows,
                           columns};
}

static void free_tensor(const struct tensor *tensor)
{
    if (tensor->data) free((char *)tensor->data - 1);
}

/* Weights are scaled to keep the size of their input. */
static const struct linear *random_linear(struct toy *toy, const struct toy_spec *spec,
                                          enum linear_kind kind, const uint32_t *outputs,
                                          uint32_t inputs, bool has_biases)
{
    struct linear_source sources[3] = {0};
    for (uint32_t i = 0; i < linear_source_count(kind); i++) {
        float spread = sqrtf(3 / (float)inputs);
        sources[i].weight = random_tensor(toy, spec->dtype, outputs[i], inputs, 0, spread);
        if (has_biases) sources[i].bias = random_tensor(toy, spec->dtype, 1, outputs[i], 0, 0.5f);
    }
    const struct linear *linear = rig_load_linear(toy->rig, kind, sources);
    for (uint32_t i = 0; i < COUNT_OF(sources); i++) {
        free_tensor(&sources[i].weight);
        free_tensor(&sources[i].bias);
    }
    return linear;
}

static const struct norm *random_norm(struct toy *toy, const struct toy_spec *spec)
{
    struct tensor gain = random_tensor(toy, spec->dtype, 1, spec->hidden_size, 1, 0.5f);
    const struct norm *norm = rig_load_norm(toy->rig, &gain);
    free_tensor(&gain);
    return norm;
}

static void load_layer(struct toy *toy, const struct toy_spec *spec, struct layer *layer)
{
    uint32_t hidden = spec->hidden_size, kv_width = spec->kv_heads * spec->head_size;
    uint32_t qkv[] = {spec->query_heads * spec->head_size, kv_width, kv_width};
    uint32_t gate_up[] = {spec->mlp_size, spec->mlp_size};
    layer->attention_norm = random_norm(toy, spec);
    layer->qkv = random_linear(toy, spec, LINEAR_QKV, qkv, hidden, spec->has_biases);
    layer->output = random_linear(toy, spec, LINEAR_PLAIN, &hidden, qkv[0], spec->has_biases);
    layer->mlp_norm = random_norm(toy, spec);
    layer->gate_up = random_linear(toy, spec, LINEAR_GATED, gate_up, hidden, spec->has_biases);
    layer->down = random_linear(toy, spec, LINEAR_PLAIN, &hidden, gate_up[0], spec->has_biases);
}

static void toy_open(struct toy *toy, struct sluice_device *device, const struct toy_spec *spec)
{
    float frequencies[SLUICE_MAX_HEAD_SIZE / 2];
    for (uint32_t i = 0; i < spec->head_size / 2; i++)
        frequencies[i] = powf(100, -2 * (float)i / (float)spec->head_size);
    *toy = (struct toy){.dice = {spec->vocab_size, 0}};
    toy->shape = (struct backend_shape){
        .layer_count = LAYERS,
        .vocab_size = spec->vocab_size,
        .hidden_size = spec->hidden_size,
        .mlp_size = spec->mlp_size,
        .query_heads = spec->query_heads,
        .kv_heads = spec->kv_heads,
        .head_size = spec->head_size,
        .norm_epsilon = 2e-3f, /* large enough to show */
        .attention_scale = 1 / sqrtf((float)spec->head_size),
        .rope_frequencies = frequencies,
    };
    toy->rig = backend_rig_open(device, &toy->shape);
    toy->shape.rope_frequencies = NULL;
    toy->table =
        random_linear(toy, spec, LINEAR_PLAIN, &spec->vocab_size, spec->hidden_size, false);
    for (uint32_t i = 0; i < LAYERS; i++)
        load_layer(toy, spec, &toy->layers[i]);
    toy->norm = random_norm(toy, spec);
    toy->head = spec->is_tied ? toy->table
                              : random_linear(toy, spec, LINEAR_PLAIN, &spec->vocab_size,
                                              spec->hidden_size, false);
    rig_create_pool(toy->rig, PAGES);
}

static uint32_t token_at(const struct toy *toy, uint32_t slot, uint32_t position)
{
    return (uint32_t)(random_bits(slot, position) % toy->shape.vocab_size);
}

/* Feeds a slot's next tokens, and scores the token after each. */
static void feed_and_score(struct toy *toy, uint32_t slot, uint32_t count)
{
    uint32_t tokens[RIG_ROWS] = {0}, first = toy->rig->lengths[slot];
    for (uint32_t i = 0; i < count; i++)
        tokens[i] = token_at(toy, slot, first + i);
    rig_feed(toy->rig, slot, tokens, count);
    for (uint32_t i = 0; i < count; i++)
        rig_ask(toy->rig, count - 1 - i, token_at(toy, slot, first + i + 1));
}

static const struct token_result *run(struct toy *toy)
{
    rig_submit(toy->rig, forward, toy);
    return rig_wait(toy->rig);
}

/* A step of `slots` sequences, of which the first has `first_rows` rows and each other one. */
struct step_spec {
    uint32_t slots, first_rows;
};

static const struct token_result *run_spec(struct toy *toy, struct step_spec step)
{
    for (uint32_t slot = step.slots; slot-- > 0;)
        feed_and_score(toy, slot, slot ? 1 : step.first_rows);
    return run(toy);
}

/* Logits have a spread of about 1 and pass through a dozen roundings to bf16, each of 2^-9 at
 * random: that leaves an error of about 0.005. A wrong index or a dropped term leaves far more. */
static void logprobs_match_the_reference_at_any_row_count(void **state)
{
    (void)state;
    static const struct step_spec steps[] = {{1, 37}, {1, 1},  {1, 1},  {2, 1}, {3, 1},  {5, 1},
                                             {8, 1},  {13, 1}, {17, 1}, {4, 9}, {40, 1}, {6, 150}};
    const double worst_allowed = 0.05, typical_allowed = 0.01;
    struct error error;
    struct sluice_device *reference = reference_device_open(&error);
    for (uint32_t i = 0; i < COUNT_OF(specs); i++) {
        struct toy tested, oracle;
        toy_open(&tested, test_device, &specs[i]);
        toy_open(&oracle, reference, &specs[i]);
        double squares = 0, count = 0;
        for (uint32_t j = 0; j < COUNT_OF(steps); j++) {
            const struct token_result *got = run_spec(&tested, steps[j]);
            const struct token_result *want = run_spec(&oracle, steps[j]);
            for (uint32_t row = 0; row < steps[j].slots - 1 + steps[j].first_rows; row++, count++) {
                assert_int_equal(got[row].chosen.token, want[row].chosen.token);
                assert_close(got[row].chosen.logprob, want[row].chosen.logprob, worst_allowed);
                squares += pow(got[row].chosen.logprob - want[row].chosen.logprob, 2);
            }
        }
        assert_close(sqrt(squares / count), 0, typical_allowed);
        backend_rig_close(tested.rig);
        backend_rig_close(oracle.rig);
    }
    sluice_device_close(reference);
}

/* Scores `length` tokens of slot 0 in steps that `seed` cuts and fills with neighbours. */
static void score_in_company(const struct toy_spec *spec, uint64_t seed, uint32_t threads,
                             uint32_t length, float *logprobs)
{
    struct sluice_device *device = test_device_open(threads);
    struct toy toy;
    toy_open(&toy, device, spec);
    struct dice dice = {seed, 0};
    for (uint32_t done = 0; done < length;) {
        uint32_t rows = dice_between(&dice, 1, dice_one_in(&dice, 2) ? 3 : 90);
        struct step_spec step = {dice_between(&dice, 1, 14), MIN(rows, length - done)};
        const struct token_result *results = run_spec(&toy, step) + step.slots - 1;
        for (uint32_t i = 0; i < step.first_rows; i++)
            logprobs[done++] = results[i].chosen.logprob;
    }
    backend_rig_close(toy.rig);
    sluice_device_close(device);
}

/* Where results are not exact in any company, the same steps still give the same bits. */
static void a_row_has_the_same_bits_in_any_step(void **state)
{
    (void)state;
    uint32_t length = test_device_is_slow() ? 70 : RIG_CONTEXT;
    for (uint32_t i = 0; i < (test_device_is_slow() ? SMALL_SPECS : COUNT_OF(specs)); i++) {
        float first[RIG_CONTEXT], second[RIG_CONTEXT];
        score_in_company(&specs[i], i, 1, length, first);
        score_in_company(&specs[i], test_device_is_exact() ? 100 + i : i, 2 + i, length, second);
        for (uint32_t j = 0; j < length; j++)
            assert_close(first[j], second[j], 0);
    }
}

static void feed_and_sample(struct toy *toy, uint32_t slot, uint32_t token)
{
    rig_feed(toy->rig, slot, &token, 1);
    struct step_output *output = rig_ask(toy->rig, 0, TOKEN_TO_SAMPLE);
    output->sampling.temperature = 1;
    output->sampling.key = slot;
    rig_submit(toy->rig, forward, toy);
}

static void a_sampled_token_feeds_the_next_step(void **state)
{
    (void)state;
    enum { STEPS = 6, SLOT = 3 };
    struct toy toy;
    toy_open(&toy, test_device, &specs[0]);
    struct token_logprob by_host[STEPS];
    for (uint32_t i = 0; i < STEPS; i++) {
        feed_and_sample(&toy, SLOT, i ? by_host[i - 1].token : 7);
        by_host[i] = rig_wait(toy.rig)->chosen;
    }
    toy.rig->lengths[SLOT] = 0;
    for (uint32_t submitted = 0, done = 0; done < STEPS; done++) {
        for (; submitted < MIN(done + toy.rig->backend->max_steps_in_flight, STEPS); submitted++)
            feed_and_sample(&toy, SLOT, submitted ? TOKEN_LAST_SAMPLED : 7);
        struct token_logprob by_device = rig_wait(toy.rig)->chosen;
        assert_int_equal(by_device.token, by_host[done].token);
        assert_close(by_device.logprob, by_host[done].logprob, 0);
    }
    backend_rig_close(toy.rig);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logprobs_match_the_reference_at_any_row_count),
        cmocka_unit_test(a_row_has_the_same_bits_in_any_step),
        cmocka_unit_test(a_sampled_token_feeds_the_next_step),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
