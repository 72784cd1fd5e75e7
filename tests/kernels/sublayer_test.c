/* The sublayers on seeded weights of awkward shapes, against the reference. */
#include "kernels/cpu/device.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/toy_model.h"

#define WORST_ALLOWED 0.05 /* error of one logprob */

#define SIZES(vocab, hidden, mlp, queries, keys, head)                                             \
    .vocab_size = (vocab), .hidden_size = (hidden), .mlp_size = (mlp), .query_heads = (queries),   \
    .kv_heads = (keys), .head_size = (head)

static const struct toy_spec specs[] = {
    {{SIZES(256, 128, 256, 4, 2, 64), .layer_count = 2}, .is_tied = true},
    {{SIZES(101, 72, 104, 3, 1, 24), .layer_count = 2}, SLUICE_FP32, .has_biases = true},
    {{SIZES(333, 136, 40, 2, 2, 128), .layer_count = 2, .window = 33,
      .layer_kinds = {LAYER_WINDOW, LAYER_WINDOW}},
     SLUICE_FP16,
     .has_biases = true,
     .has_head_norms = true},
    /* As Gemma, with three block tables. */
    {{SIZES(200, 64, 96, 2, 1, 40), .layer_count = 3, .attention_softcap = 1.5f, .logit_softcap = 2,
      .gating = {GATE_GELU_TANH, 0}, .window = 5,
      .layer_kinds = {LAYER_WINDOW, LAYER_FULL, LAYER_WINDOW}},
     SLUICE_FP32,
     .is_tied = true,
     .has_head_norms = true,
     .has_output_norms = true},
    /* As gpt-oss. */
    {{SIZES(120, 288, 0, 8, 1, 64), .layer_count = 2, .gating = {GATE_CLAMPED_SWIGLU, 1.25f},
      .experts = {5, 3, 96, false}, .window = 16, .layer_kinds = {LAYER_WINDOW, LAYER_FULL}},
     .has_biases = true,
     .has_sinks = true,
     .is_interleaved = true,
     .is_mxfp4 = true},
    /* As Qwen3-MoE, with a dense first layer. */
    {{SIZES(90, 72, 48, 2, 1, 32), .layer_count = 2, .experts = {37, 2, 40, true}},
     SLUICE_FP16,
     .has_head_norms = true},
    /* Long sums, which go round a GPU's ring of weights more than once. */
    {{SIZES(21, 2312, 8, 1, 1, 8), .layer_count = 2}, .dtype = SLUICE_BF16},
    {{SIZES(40, 32, 2312, 4, 1, 6), .layer_count = 2}, .dtype = SLUICE_BF16},
    /* The same for experts, so few that each gets many rows. */
    {{SIZES(40, 32, 0, 1, 1, 8), .layer_count = 1, .experts = {3, 2, 2080, false}},
     .is_mxfp4 = true},
    {{SIZES(40, 40, 0, 1, 1, 8), .layer_count = 1, .experts = {3, 2, 1064, true}},
     .dtype = SLUICE_BF16,
     .has_biases = true},
};

static bool is_large(const struct toy_spec *spec)
{
    const struct backend_shape *shape = &spec->shape;
    return MAX(shape->hidden_size, MAX(shape->mlp_size, shape->experts.mlp_size)) > 1000;
}

static uint32_t token_at(const struct toy *toy, uint32_t slot, uint32_t position)
{
    return (uint32_t)(random_bits(slot, position) % toy->spec->shape.vocab_size);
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
    rig_submit(toy->rig, toy_forward, toy);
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

struct errors {
    double squares;
    uint32_t count;
};

static void compare_step(struct toy *tested, struct toy *oracle, struct step_spec step,
                         double allowed, struct errors *errors)
{
    const struct token_result *got = run_spec(tested, step), *want = run_spec(oracle, step);
    for (uint32_t row = 0; row < step.slots - 1 + step.first_rows; row++) {
        assert_int_equal(got[row].chosen.token, want[row].chosen.token);
        assert_close(got[row].chosen.logprob, want[row].chosen.logprob, allowed);
        errors->squares += pow(got[row].chosen.logprob - want[row].chosen.logprob, 2);
        errors->count++;
    }
}

/* `slack` multiplies the allowed errors. */
static void assert_matches_the_reference(const struct toy_spec *spec, double slack)
{
    static const struct step_spec steps[] = {{1, 37}, {1, 1},  {1, 1},  {2, 1}, {3, 1},  {5, 1},
                                             {8, 1},  {13, 1}, {17, 1}, {4, 9}, {40, 1}, {6, 150}};
    const double typical_allowed = 0.01;
    struct error error;
    struct sluice_device *reference = reference_device_open(&error);
    struct toy tested, oracle;
    toy_open(&tested, test_device, spec);
    toy_open(&oracle, reference, spec);
    struct errors errors = {0};
    for (uint32_t i = 0; i < COUNT_OF(steps); i++)
        compare_step(&tested, &oracle, steps[i], slack * WORST_ALLOWED, &errors);
    assert_close(sqrt(errors.squares / errors.count), 0, slack * typical_allowed);
    backend_rig_close(tested.rig);
    backend_rig_close(oracle.rig);
    sluice_device_close(reference);
}

/* Logits have a spread of about 1 and pass through a dozen roundings to bf16, each of 2^-9 at
 * random: that leaves an error of about 0.005. A wrong index or a dropped term leaves far more. */
static void logprobs_match_the_reference_at_any_row_count(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < COUNT_OF(specs); i++)
        assert_matches_the_reference(&specs[i], 1);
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
static void assert_same_bits_in_any_step(const struct toy_spec *spec, uint32_t seed)
{
    uint32_t length = test_device_is_slow() ? 70 : RIG_CONTEXT;
    float first[RIG_CONTEXT], second[RIG_CONTEXT];
    score_in_company(spec, seed, 1, length, first);
    score_in_company(spec, test_device_is_exact() ? 100 + seed : seed, 2 + seed, length, second);
    for (uint32_t i = 0; i < length; i++)
        assert_close(first[i], second[i], 0);
}

static void a_row_has_the_same_bits_in_any_step(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < COUNT_OF(specs); i++)
        if (!test_device_is_slow() || !is_large(&specs[i]))
            assert_same_bits_in_any_step(&specs[i], i);
}

/* A rounding to 8 bits is about three times one to bf16, and now the weights have one too. */
static void int8_stays_near_the_reference_and_keeps_its_bits_in_any_step(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    for (uint32_t i = 0; i < COUNT_OF(specs); i++) {
        struct toy_spec spec = specs[i];
        if (is_large(&spec)) continue;
        spec.as_int8 = true;
        assert_matches_the_reference(&spec, 4);
        assert_same_bits_in_any_step(&spec, i);
    }
}

/* The emulated AVX-512 build thereby stands in for the VNNI one, whose weights are int16. */
static void a_build_that_prefers_bf16_weights_also_runs_int16_ones(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    struct cpu_device *device = cpu_device_of(test_device);
    const struct cpu_kernels *own = device->kernels;
    if (own->plain_format == WEIGHTS_INT16) skip();
    static struct cpu_kernels changed;
    changed = *own;
    changed.plain_format = WEIGHTS_INT16;
    device->kernels = &changed;
    for (uint32_t i = 0; i < COUNT_OF(specs); i++)
        if (!is_large(&specs[i])) assert_matches_the_reference(&specs[i], 1);
    device->kernels = own;
}

static void a_slot_reads_shared_pages_that_the_same_step_fills(void **state)
{
    (void)state;
    enum { SHARED_PAGES = 2, SHARED = SHARED_PAGES * SLUICE_PAGE_TOKENS, OWN = 5 };
    for (uint32_t i = 0; i < COUNT_OF(specs); i++) {
        struct toy toy;
        toy_open(&toy, test_device, &specs[i]);
        feed_and_score(&toy, 0, SHARED + OWN);
        rig_share(toy.rig, 1, 0, SHARED_PAGES);
        rig_feed(toy.rig, 1, toy.rig->tokens + SHARED, OWN);
        rig_skip(toy.rig, toy.rig->tokens);
        rig_ask(toy.rig, 0, token_at(&toy, 0, SHARED + OWN));
        const struct token_result *last = run(&toy) + SHARED + OWN;
        assert_close(last[0].chosen.logprob, last[-1].chosen.logprob,
                     test_device_is_exact() ? 0 : WORST_ALLOWED);
        backend_rig_close(toy.rig);
    }
}

/* Two slots continue one prefix. They decode side by side, and then each again alone. */
static void rows_that_share_pages_decode_as_they_do_alone(void **state)
{
    (void)state;
    enum { SHARED_PAGES = 9, STEPS = 2 };
    struct toy toy;
    toy_open(&toy, test_device, &specs[0]);
    run_spec(&toy, (struct step_spec){2, SHARED_PAGES * SLUICE_PAGE_TOKENS});
    run_spec(&toy, (struct step_spec){2, 1}); /* so that a graph without sharing is at hand */
    rig_share(toy.rig, 1, 0, SHARED_PAGES);
    for (uint32_t step = 0; step < STEPS; step++) {
        const struct token_result *results = run_spec(&toy, (struct step_spec){2, 1});
        float together[] = {results[1].chosen.logprob, results[0].chosen.logprob};
        for (uint32_t slot = 0; slot < 2; slot++) {
            toy.rig->lengths[slot]--;
            feed_and_score(&toy, slot, 1);
            assert_close(run(&toy)->chosen.logprob, together[slot],
                         test_device_is_exact() ? 0 : WORST_ALLOWED / 5);
        }
    }
    backend_rig_close(toy.rig);
}

static void feed_and_sample(struct toy *toy, uint32_t slot, uint32_t token)
{
    rig_feed(toy->rig, slot, &token, 1);
    struct step_output *output = rig_ask(toy->rig, 0, TOKEN_TO_SAMPLE);
    output->sampling.temperature = 1;
    output->sampling.key = slot;
    rig_submit(toy->rig, toy_forward, toy);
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
        cmocka_unit_test(int8_stays_near_the_reference_and_keeps_its_bits_in_any_step),
        cmocka_unit_test(a_build_that_prefers_bf16_weights_also_runs_int16_ones),
        cmocka_unit_test(a_slot_reads_shared_pages_that_the_same_step_fills),
        cmocka_unit_test(rows_that_share_pages_decode_as_they_do_alone),
        cmocka_unit_test(a_sampled_token_feeds_the_next_step),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
