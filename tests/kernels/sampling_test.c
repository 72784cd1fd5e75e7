/* Sampling and logprobs, on a model whose logits are the same chosen numbers after any token. */
#include <float.h>
#include <stdlib.h>

#include "base/check.h"
#include "kernels/dtype.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/backend_rig.h"

enum { WIDTH = 8, PAGES = 512, POISONED_TOKEN = 1 };

struct fixed_model {
    struct backend_rig *rig;
    const struct linear *table, *head;
    const struct vector *norm;
};

static void forward(struct backend *backend, const void *context)
{
    const struct fixed_model *model = context;
    backend->ops->embed(backend, model->table);
    backend->ops->sample(backend, model->norm, model->head);
}

/* Every embedding is all ones, and a logit is the sum of its head row: two bf16 that hold it
 * exactly. If asked, POISONED_TOKEN's embedding is NaN. */
static struct fixed_model model_open(struct sluice_device *device, const float *logits,
                                     uint32_t count, bool has_poison)
{
    static const float frequencies[WIDTH / 2];
    struct backend_shape shape = {
        .layer_count = 1,
        .vocab_size = count,
        .hidden_size = WIDTH,
        .mlp_size = WIDTH,
        .query_heads = 1,
        .kv_heads = 1,
        .head_size = WIDTH,
        .embedding_scale = 1,
        .rope = {{frequencies, 1}},
    };
    struct fixed_model model = {.rig = backend_rig_open(device, &shape)};
    float *values = malloc((size_t)count * WIDTH * sizeof *values);
    CHECK(values);
    struct linear_source source = {.weight = {values, SLUICE_FP32, count, WIDTH, NULL}};
    for (uint32_t i = 0; i < count * WIDTH; i++)
        values[i] = has_poison && i / WIDTH == POISONED_TOKEN ? NAN : 1;
    model.table = rig_load_linear(model.rig, LINEAR_PLAIN, &source);
    model.norm = rig_load_vector(model.rig, &(struct tensor){values, SLUICE_FP32, 1, WIDTH, NULL});
    for (uint32_t i = 0; i < count * WIDTH; i++) {
        float logit = logits[i / WIDTH], high = dtype_round(SLUICE_BF16, logit);
        values[i] = i % WIDTH == 0 ? high : i % WIDTH == 1 && isfinite(high) ? logit - high : 0;
    }
    model.head = rig_load_linear(model.rig, LINEAR_PLAIN, &source);
    free(values);
    rig_create_pool(model.rig, PAGES);
    return model;
}

/* Starts a slot afresh with a prompt and a reply so far, and asks for its next token. */
static struct step_output *ask_after(struct fixed_model *model, const uint32_t *tokens,
                                     uint32_t prompt_length, uint32_t count,
                                     struct sampling sampling)
{
    struct backend_rig *rig = model->rig;
    uint32_t slot = rig->step.sequence_count;
    if (slot == 0) rig->pages_taken = 0;
    rig->lengths[slot] = 0;
    rig->prompt_lengths[slot] = prompt_length;
    rig->counts_tokens[slot] = sampling_has_penalties(&sampling);
    rig_feed(rig, slot, tokens, count);
    struct step_output *output = rig_ask(rig, 0, TOKEN_TO_SAMPLE);
    output->sampling = sampling;
    return output;
}

static struct step_output *ask(struct fixed_model *model, struct sampling sampling)
{
    static const uint32_t prompt = 0;
    return ask_after(model, &prompt, 1, 1, sampling);
}

static const struct token_result *run(struct fixed_model *model)
{
    rig_submit(model->rig, forward, model);
    return rig_wait(model->rig);
}

static struct sampling warm(float temperature, uint64_t key)
{
    struct sampling sampling = plain_sampling;
    sampling.temperature = temperature;
    sampling.key = key;
    return sampling;
}

static struct sampling filtered(float temperature, float min_p, float top_p, uint32_t top_k)
{
    struct sampling sampling = warm(temperature, 0);
    sampling.min_p = min_p;
    sampling.top_p = top_p;
    sampling.top_k = top_k;
    return sampling;
}

/* The tokens, as bits, that a step of draws with different keys gives. `allowed` is a mask, or 0
 * for none. */
static uint32_t tokens_drawn(struct fixed_model *model, struct sampling sampling, uint32_t allowed)
{
    for (sampling.key = 0; sampling.key < RIG_SLOTS; sampling.key++) {
        ask(model, sampling);
        for (uint32_t token = 0; token < MASK_WORD_BITS; token++)
            if (mask_has(&allowed, token)) rig_allow(model->rig, token);
    }
    const struct token_result *results = run(model);
    uint32_t drawn = 0;
    for (uint32_t i = 0; i < RIG_SLOTS; i++)
        drawn |= 1u << results[i].chosen.token;
    return drawn;
}

static void filters_keep_exactly_their_tokens(void **state)
{
    (void)state;
    /* Probabilities 0.162, 0.267, 0.162, 0.267, 0.143 and 0. */
    static const float logits[] = {0.5f, 1, 0.5f, 1, 0.375f, -200};
    static const struct {
        float temperature, min_p, top_p;
        uint32_t top_k, kept;
    } cases[] = {
        {1, 0, 1, 0, 0x1f},       {1, 0, 1, 6, 0x1f},          {1, 0, 1, UINT32_MAX, 0x1f},
        {0, 0, 1, 0, 0x02},       {1, 0, 1, 1, 0x02},          {1, 0, 1, 3, 0x0b},
        {1, 0, 1e-9f, 0, 0x02},   {1, 0, 0.5f, 0, 0x0a},       {1, 0, 0.6f, 0, 0x0b},
        {1, 0, 0.6f, 3, 0x0a},    {1, 0.58f, 1, 0, 0x0f},      {1, 1, 1, 0, 0x0a},
        {1, 0.7f, 0.6f, 0, 0x0a}, {1e-8f, 0, 1, 0, 0x0a},      {FLT_MIN, 0, 0.9f, 4, 0x0a},
        {FLT_MAX, 0, 1, 0, 0x3f}, {FLT_MAX, 0, 0.4f, 0, 0x0b},
    };
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), false);
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        struct sampling sampling =
            filtered(cases[i].temperature, cases[i].min_p, cases[i].top_p, cases[i].top_k);
        uint32_t drawn = tokens_drawn(&model, sampling, 0);
        if (drawn != cases[i].kept) fail_msg("case %u drew %#x, not %#x", i, drawn, cases[i].kept);
    }
    backend_rig_close(model.rig);
}

static void a_draw_follows_its_uniform_number(void **state)
{
    (void)state;
    static const float logits[] = {0, 2, 1};
    static const uint32_t prompt[5] = {0};
    double weights[] = {1, exp(1), exp(0.5)}, total = weights[0] + weights[1] + weights[2];
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), false);
    for (uint32_t i = 0; i < RIG_SLOTS; i++)
        ask_after(&model, prompt, 1 + i % 5, 1 + i % 5, warm(2, i / 5));
    const struct token_result *results = run(&model);
    for (uint32_t i = 0; i < RIG_SLOTS; i++) {
        double mark = random_uniform(i / 5, i % 5) * total;
        uint32_t token = (mark >= weights[0]) + (mark >= weights[0] + weights[1]);
        assert_int_equal(results[i].chosen.token, token);
        assert_close(results[i].chosen.logprob, logits[token] - log(1 + exp(2) + exp(1)), 1e-5);
    }
    backend_rig_close(model.rig);
}

static void penalties_tell_the_prompt_from_the_reply(void **state)
{
    (void)state;
    static const float logits[] = {4, 3.5f, 3, 1.5f};
    static const uint32_t tokens[] = {0, 1, 1, 2};
    static const struct {
        uint32_t prompt_length;
        float repetition, frequency, presence;
        uint32_t token;
    } cases[] = {
        {4, 1, 2, 2, 0},       {4, 3, 0, 0, 3},       {4, 2, 0, 0, 0},       {1, 1, 0, -0.75f, 1},
        {1, 1, 0, -0.375f, 0}, {1, 1, -0.375f, 0, 1}, {2, 1, -0.375f, 0, 0}, {4, FLT_MIN, 0, 0, 0},
    };
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), false);
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        struct sampling sampling = plain_sampling;
        sampling.repetition_penalty = cases[i].repetition;
        sampling.frequency_penalty = cases[i].frequency;
        sampling.presence_penalty = cases[i].presence;
        ask_after(&model, tokens, cases[i].prompt_length, COUNT_OF(tokens), sampling);
        uint32_t token = run(&model)->chosen.token;
        if (token != cases[i].token) fail_msg("case %u gave %u, not %u", i, token, cases[i].token);
    }
    backend_rig_close(model.rig);
}

static void penalties_count_tokens_that_stay_on_the_device(void **state)
{
    (void)state;
    static const float logits[] = {1, 1.25f, 1.5f, -9};
    static const uint32_t prompt = 3, last_sampled = TOKEN_LAST_SAMPLED;
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), false);
    struct sampling sampling = plain_sampling;
    sampling.frequency_penalty = 1;
    ask_after(&model, &prompt, 1, 1, sampling);
    for (uint32_t i = 0; i < 6; i++) {
        assert_int_equal(run(&model)->chosen.token, 2 - i % 3);
        rig_feed(model.rig, 0, &last_sampled, 1);
        rig_ask(model.rig, 0, TOKEN_TO_SAMPLE)->sampling = sampling;
    }
    backend_rig_close(model.rig);
}

static void penalties_count_tokens_that_were_skipped(void **state)
{
    (void)state;
    static const float logits[] = {4, 3.5f, 3, 0};
    uint32_t tokens[SLUICE_PAGE_TOKENS + 1] = {2}; /* then token 0, up to the end of the prompt */
    tokens[SLUICE_PAGE_TOKENS - 1] = 1;
    tokens[SLUICE_PAGE_TOKENS] = 3;
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), false);
    struct sampling sampling = plain_sampling;
    sampling.presence_penalty = -1;
    ask_after(&model, tokens, 1, COUNT_OF(tokens), sampling);
    model.rig->prompt_lengths[1] = SLUICE_PAGE_TOKENS - 1;
    model.rig->counts_tokens[1] = true;
    rig_share(model.rig, 1, 0, 1);
    rig_feed(model.rig, 1, tokens + SLUICE_PAGE_TOKENS, 1);
    rig_skip(model.rig, tokens);
    rig_ask(model.rig, 0, TOKEN_TO_SAMPLE)->sampling = sampling;
    const struct token_result *results = run(&model);
    assert_int_equal(results[0].chosen.token, 0);
    assert_int_equal(results[1].chosen.token, 1);
    backend_rig_close(model.rig);
}

static void biases_steer_the_choice_but_not_the_logprobs(void **state)
{
    (void)state;
    static const float logits[] = {0, 0, 50};
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), false);
    ask(&model, warm(1, 0))->top_count = 3;
    rig_bias(model.rig, 1, 100);
    struct sampling all_on = {0, FLT_MAX, 0, 2, 0.9f, 2, 1, 1};
    for (uint32_t banned = 2; banned <= 3; banned++) {
        ask(&model, all_on);
        for (uint32_t i = 0; i < banned; i++)
            rig_bias(model.rig, (2 + i) % 3, -INFINITY);
    }
    const struct token_result *results = run(&model);
    assert_int_equal(results[0].chosen.token, 1);
    assert_close(results[0].chosen.logprob, -50, 1e-4);
    assert_int_equal(results[0].top[0].token, 2);
    assert_int_equal(results[0].top[1].token, 0);
    assert_close(results[0].top[2].logprob, results[0].chosen.logprob, 0);
    assert_int_equal(results[1].chosen.token, 1);
    assert_int_equal(results[2].chosen.token, 0);
    backend_rig_close(model.rig);
}

static void a_logit_that_a_bias_makes_infinite_wins(void **state)
{
    (void)state;
    if (!test_device_is_cpu()) skip();
    static const float logits[] = {0, 2, 1};
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), false);
    ask(&model, plain_sampling);
    rig_bias(model.rig, 2, INFINITY);
    assert_int_equal(run(&model)->chosen.token, 2);
    backend_rig_close(model.rig);
}

static void filters_see_only_the_tokens_that_a_mask_allows(void **state)
{
    (void)state;
    static const float logits[] = {0.5f, 300, 0.5f, 1, 0.375f, -200};
    static const struct {
        float temperature, min_p, top_p;
        uint32_t top_k, allowed, kept;
    } cases[] = {
        {0, 0, 1, 0, 0x35, 0x01},           {1, 0, 1, 0, 0x3d, 0x1d},
        {1, 0, 1, 2, 0x3d, 0x09},           {1, 0, 1, 5, 0x14, 0x14},
        {1, 0, 0.5f, 0, 0x3d, 0x09},        {1, 0.58f, 1, 0, 0x3d, 0x0d},
        {1, 1, 1, 0, 0x35, 0x05},           {1, 0.9f, 0.1f, 1, 0x20, 0x20},
        {FLT_MIN, 0, 1, 0, 0x30, 0x10},     {FLT_MAX, 0, 1, 0, 0x29, 0x29},
        {FLT_MAX, 0, 0.99f, 4, 0x24, 0x24},
    };
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), false);
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        struct sampling sampling =
            filtered(cases[i].temperature, cases[i].min_p, cases[i].top_p, cases[i].top_k);
        uint32_t drawn = tokens_drawn(&model, sampling, cases[i].allowed);
        if (drawn != cases[i].kept) fail_msg("case %u drew %#x, not %#x", i, drawn, cases[i].kept);
    }
    backend_rig_close(model.rig);
}

/* Token 0 is the best, is in the reply, and has every bias and penalty on its side. */
static void a_mask_beats_biases_and_penalties_and_leaves_the_logprobs(void **state)
{
    (void)state;
    enum { VOCAB_SIZE = 4100, LAST = VOCAB_SIZE - 1 };
    static const float logits[VOCAB_SIZE] = {50};
    static const uint32_t tokens[] = {0, 0};
    struct fixed_model model = model_open(test_device, logits, VOCAB_SIZE, false);
    for (uint32_t i = 0; i < 4; i++) {
        struct sampling sampling = {i, (float)(i % 2), 0, 2, 0.9f, FLT_MIN, -2, -2};
        ask_after(&model, tokens, 1, COUNT_OF(tokens), sampling)->top_count = 1;
        rig_allow(model.rig, LAST);
        rig_allow(model.rig, LAST - 1);
        rig_bias(model.rig, 0, FLT_MAX);
        rig_bias(model.rig, LAST - 1, -INFINITY);
        rig_bias(model.rig, LAST, i < 2 ? -100 : -INFINITY);
    }
    const struct token_result *results = run(&model);
    for (uint32_t i = 0; i < 4; i++) {
        assert_int_equal(results[i].chosen.token, i < 2 ? LAST : LAST - 1);
        assert_close(results[i].chosen.logprob, -50, 1e-4);
        assert_int_equal(results[i].top[0].token, 0);
        assert_close(results[i].top[0].logprob, 0, 1e-4);
    }
    backend_rig_close(model.rig);
}

/* These steps have one size, so a GPU replays one graph, and what precedes the masks varies. */
static void masks_may_come_and_go_from_step_to_step(void **state)
{
    (void)state;
    enum { VOCAB_SIZE = 70, ROWS = 3 };
    static const float logits[VOCAB_SIZE] = {1};
    struct fixed_model model = model_open(test_device, logits, VOCAB_SIZE, false);
    for (uint32_t masked_rows = 0; masked_rows < 1 << ROWS; masked_rows++) {
        uint32_t wanted[ROWS] = {0};
        for (uint32_t row = 0; row < ROWS; row++) {
            ask(&model, plain_sampling);
            if (row < masked_rows % ROWS) rig_bias(model.rig, 1, -1);
            if (masked_rows >> row & 1) rig_allow(model.rig, wanted[row] = 9 * masked_rows + row);
        }
        const struct token_result *results = run(&model);
        for (uint32_t row = 0; row < ROWS; row++)
            assert_int_equal(results[row].chosen.token, wanted[row]);
    }
    backend_rig_close(model.rig);
}

static void logits_that_are_not_finite_fail_their_row_alone(void **state)
{
    (void)state;
    float logits[] = {0, 1, 2};
    static const uint32_t poisoned = POISONED_TOKEN;
    struct fixed_model model = model_open(test_device, logits, COUNT_OF(logits), true);
    ask_after(&model, &poisoned, 1, 1, warm(1, 0))->top_count = 2;
    ask(&model, plain_sampling);
    const struct token_result *results = run(&model);
    assert_int_equal(results[0].chosen.token, TOKEN_INVALID);
    assert_int_equal(results[1].chosen.token, 2);
    backend_rig_close(model.rig);

    for (int sign = -1; sign <= 1; sign += 2) {
        logits[0] = (float)sign * INFINITY;
        model = model_open(test_device, logits, COUNT_OF(logits), false);
        ask(&model, plain_sampling);
        ask(&model, plain_sampling);
        rig_allow(model.rig, 2);
        results = run(&model);
        assert_int_equal(results[0].chosen.token, TOKEN_INVALID);
        assert_int_equal(results[1].chosen.token, TOKEN_INVALID);
        backend_rig_close(model.rig);
    }
}

/* From one token to nearly all. */
static void allow_at_random(struct backend_rig *rig, uint32_t vocab_size, struct dice *dice)
{
    uint32_t odds = 2u << dice_between(dice, 0, 12);
    bool is_sparse = dice_one_in(dice, 2);
    rig_allow(rig, dice_between(dice, 0, vocab_size - 1));
    for (uint32_t token = 0; token < vocab_size; token++)
        if (dice_one_in(dice, odds) == is_sparse) rig_allow(rig, token);
}

static void ask_at_random(struct fixed_model *model, uint32_t vocab_size, uint64_t seed)
{
    struct dice dice = {seed, 0};
    struct sampling sampling =
        warm(dice_one_in(&dice, 8) ? 0 : 0.75f + dice_float(&dice, 0.5f), seed);
    if (dice_one_in(&dice, 2)) sampling.top_p = 0.6f + dice_float(&dice, 0.39f);
    if (dice_one_in(&dice, 2))
        sampling.top_k = dice_between(&dice, 1, dice_one_in(&dice, 4) ? vocab_size : 60);
    if (dice_one_in(&dice, 4)) sampling.min_p = 0.05f + dice_float(&dice, 0.05f);
    if (dice_one_in(&dice, 3)) {
        sampling.repetition_penalty = 1 + dice_float(&dice, 0.5f);
        sampling.frequency_penalty = dice_float(&dice, 2);
        sampling.presence_penalty = dice_float(&dice, 2);
    }
    uint32_t tokens[6];
    for (uint32_t i = 0; i < COUNT_OF(tokens); i++)
        tokens[i] = dice_between(&dice, 0, 4);
    struct step_output *output = ask_after(model, tokens, 2, COUNT_OF(tokens), sampling);
    output->top_count = dice_between(&dice, 0, MAX_TOP_LOGPROBS);
    if (dice_one_in(&dice, 8)) output->target = dice_between(&dice, 0, vocab_size - 1);
    if (output->target != TOKEN_TO_SAMPLE) return;
    if (dice_one_in(&dice, 2)) allow_at_random(model->rig, vocab_size, &dice);
    if (dice_one_in(&dice, 2)) return;
    rig_bias(model->rig, dice_between(&dice, 5, vocab_size - 1), 12);
    rig_bias(model->rig, dice_between(&dice, 0, 4), -INFINITY);
}

static void assert_same_logprob(struct token_logprob got, struct token_logprob want)
{
    assert_int_equal(got.token, want.token);
    assert_close(got.logprob, want.logprob, 2e-5);
}

/* Logits on a grid of 1/16 have many ties. The first few tokens, which get penalties, are likely.
 */
static void compare_with_reference(uint32_t vocab_size, uint32_t rows, uint64_t seed)
{
    struct dice dice = {seed, 0};
    float *logits = malloc(vocab_size * sizeof *logits);
    CHECK(logits);
    for (uint32_t i = 0; i < vocab_size; i++)
        logits[i] = roundf(16 * (i < 5 ? 9 + dice_float(&dice, 2)
                                       : dice_float(&dice, 7) + dice_float(&dice, 7) - 3)) /
                    16;
    struct error error;
    struct sluice_device *reference = reference_device_open(&error);
    struct fixed_model tested = model_open(test_device, logits, vocab_size, false);
    struct fixed_model oracle = model_open(reference, logits, vocab_size, false);
    for (uint32_t i = 0; i < rows; i++) {
        ask_at_random(&tested, vocab_size, seed * RIG_SLOTS + i);
        ask_at_random(&oracle, vocab_size, seed * RIG_SLOTS + i);
    }
    const struct token_result *got = run(&tested), *want = run(&oracle);
    for (uint32_t i = 0; i < rows; i++) {
        assert_same_logprob(got[i].chosen, want[i].chosen);
        for (uint32_t j = 0; j < tested.rig->outputs[i].top_count; j++)
            assert_same_logprob(got[i].top[j], want[i].top[j]);
    }
    backend_rig_close(tested.rig);
    backend_rig_close(oracle.rig);
    sluice_device_close(reference);
    free(logits);
}

static void random_requests_match_the_reference(void **state)
{
    (void)state;
    compare_with_reference(21, RIG_SLOTS, 1);
    compare_with_reference(1000, RIG_SLOTS, 2);
    compare_with_reference(4099, test_device_is_slow() ? 10 : RIG_SLOTS, 3);
    compare_with_reference(test_device_is_slow() ? 20001 : 151936, test_device_is_slow() ? 3 : 10,
                           4);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filters_keep_exactly_their_tokens),
        cmocka_unit_test(a_draw_follows_its_uniform_number),
        cmocka_unit_test(penalties_tell_the_prompt_from_the_reply),
        cmocka_unit_test(penalties_count_tokens_that_stay_on_the_device),
        cmocka_unit_test(penalties_count_tokens_that_were_skipped),
        cmocka_unit_test(biases_steer_the_choice_but_not_the_logprobs),
        cmocka_unit_test(a_logit_that_a_bias_makes_infinite_wins),
        cmocka_unit_test(filters_see_only_the_tokens_that_a_mask_allows),
        cmocka_unit_test(a_mask_beats_biases_and_penalties_and_leaves_the_logprobs),
        cmocka_unit_test(masks_may_come_and_go_from_step_to_step),
        cmocka_unit_test(logits_that_are_not_finite_fail_their_row_alone),
        cmocka_unit_test(random_requests_match_the_reference),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
