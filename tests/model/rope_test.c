#include <math.h>

#include "tests/model/config_text.h"

#define LLAMA3 "'factor': 8, 'low_freq_factor': 1.0, 'high_freq_factor': 4.0"
#define ORIGINAL "'original_max_position_embeddings'"

static void every_spelling_of_llama3_gives_the_frequencies_of_transformers(void **state)
{
    static const char *const spellings[] = {
        "'rope_theta': 5e5, 'rope_scaling': {'type': 'llama3', " LLAMA3 ", " ORIGINAL ": 8192}",
        "'rope_theta': 500000, 'rope_scaling': {'rope_type': 'llama3', 'type': 'linear', " LLAMA3
        "}, 'max_position_embeddings': 8192",
        "'rope_theta': 1, 'rope_scaling': {}, 'rope_parameters': {'rope_theta': 5e5, "
        "'rope_type': 'llama3', " LLAMA3 ", " ORIGINAL ": 1}, " ORIGINAL ": 8192",
        "'rope_parameters': {'rope_type': 'default'}, 'rope_scaling': {'rope_theta': 5e5, "
        "'rope_type': 'llama3', " LLAMA3 ", " ORIGINAL ": 8192}",
    };
    /* Llama 3.1's, on both sides of both ends of the blend. */
    static const uint32_t pairs[] = {1, 28, 29, 34, 35, 63};
    static const double want[] = {0.814617217,    0.00321144611,  0.00216657063,
                                  0.000178507791, 9.55621217e-05, 3.06892588e-07};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct model_config config = read_config(*state, spellings[i]);
        float got[64];
        rope_frequencies(&config.rope[LAYER_FULL], config.shape.head_size, got);
        for (size_t at = 0; at < COUNT_OF(pairs); at++)
            assert_close(got[pairs[at]] / want[at], 1, 3e-7);
    }
}

#define GPT_OSS "'model_type': 'gpt_oss'"
#define YARN "'factor': 32.0, 'beta_fast': 32.0, 'beta_slow': 1.0, " ORIGINAL ": 4096"

/* gpt-oss's frequencies, if the blend runs from the pair `first` to the pair `last`. */
static void assert_yarn_ramp(const struct model_config *config, double first, double last)
{
    for (size_t kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        float got[32];
        rope_frequencies(&config->rope[kind], config->shape.head_size, got);
        for (uint32_t pair = 0; pair < COUNT_OF(got); pair++) {
            double slowed = fmin(fmax((pair - first) / (last - first), 0), 1);
            double want = pow(150000, pair / -32.0) * (1 - slowed + slowed / 32);
            assert_close(got[pair] / want, 1, 2e-6);
        }
        assert_close(config->rope[kind].scale, 1.3465736, 1e-7);
    }
}

static void yarn_rounds_its_ramp_unless_truncate_is_false(void **state)
{
    static const char *const unrounded[] = {
        GPT_OSS,
        GPT_OSS ", 'rope_scaling': {'type': 'yarn', 'truncate': false, " YARN "}",
        GPT_OSS ", 'rope_scaling': {'rope_type': 'yarn', 'truncate': false, " YARN "}",
        GPT_OSS ", 'rope_theta': 1, 'rope_parameters': {'rope_theta': 150000, 'rope_type': 'yarn', "
                "'truncate': false, " YARN "}",
    };
    for (size_t i = 0; i < COUNT_OF(unrounded); i++) {
        struct model_config config = read_config(*state, unrounded[i]);
        assert_yarn_ramp(&config, 8.0927791, 17.3980245);
    }
    struct model_config config =
        read_config(*state, GPT_OSS ", 'rope_scaling': {'rope_type': 'yarn', " YARN "}");
    assert_yarn_ramp(&config, 8, 18);
}

#define YARN_WITH(members) "'rope_scaling': {'type': 'yarn', 'factor': 4" members "}"

static void yarn_takes_its_scale_as_transformers_does(void **state)
{
    static const struct {
        const char *members;
        double scale;
    } cases[] = {
        {YARN_WITH(""), 1.1386294},
        {YARN_WITH(", 'factor': 0.5"), 1},
        {YARN_WITH(", 'mscale': 2"), 1.1386294},
        {YARN_WITH(", 'mscale': 2, 'mscale_all_dim': 0"), 1.1386294},
        {YARN_WITH(", 'mscale': 2, 'mscale_all_dim': 1"), 1.2772589 / 1.1386294},
        {YARN_WITH(", 'mscale': 2, 'mscale_all_dim': 1, 'attention_factor': 0.75"), 0.75},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_close(read_config(*state, cases[i].members).rope[LAYER_FULL].scale, cases[i].scale,
                     1e-6);
}

static void yarn_lengthens_the_context(void **state)
{
    assert_int_equal(read_config(*state, YARN_WITH(", " ORIGINAL ": 2048")).context_length, 8192);
    assert_int_equal(read_config(*state, YARN_WITH(", " ORIGINAL ": 256")).context_length, 2048);
}

#define GEMMA3 "'model_type': 'gemma3_text'"

static void gemma3_scales_only_its_full_layers(void **state)
{
    static const char *const spellings[] = {
        GEMMA3 ", 'rope_scaling': {'type': 'linear', 'factor': 8}",
        GEMMA3 ", 'rope_theta': 1e6, 'rope_local_base_freq': 1e4, "
               "'rope_scaling': {'rope_type': 'linear', 'factor': 8}",
        GEMMA3 ", 'rope_theta': 2, 'rope_local_base_freq': 3, 'rope_parameters': {"
               "'full_attention': {'rope_type': 'linear', 'factor': 8, 'rope_theta': 1e6}, "
               "'sliding_attention': {'rope_type': 'default', 'rope_theta': 1e4}}",
        "'model_type': 'gemma3', 'text_config': {'rope_scaling': {'type': 'linear', 'factor': 8}}",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct model_config config = read_config(*state, spellings[i]);
        float full[128], window[128];
        rope_frequencies(&config.rope[LAYER_FULL], config.shape.head_size, full);
        rope_frequencies(&config.rope[LAYER_WINDOW], config.shape.head_size, window);
        for (uint32_t pair = 0; pair < COUNT_OF(full); pair++) {
            assert_close(full[pair] / (pow(1e6, pair / -128.0) / 8), 1, 3e-7);
            assert_close(window[pair] / pow(1e4, pair / -128.0), 1, 3e-7);
        }
    }
}

static void what_is_not_supported_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"'rope_scaling': {'type': 'dynamic', 'factor': 2}", "rope_type \"dynamic\""},
        {"'rope_parameters': {'rope_type': 'longrope'}", "rope_type \"longrope\""},
        {"'rope_parameters': {'full_attention': {}}", "by layer type"},
        {"'rope_scaling': 'linear'", "must be objects"},
        {"'rope_scaling': {'type': 'linear'}", "no factor"},
        {"'rope_scaling': {'type': 'llama3', " LLAMA3 ", 'low_freq_factor': 5}", "is less than"},
        {"'partial_rotary_factor': 0.5", "partial_rotary_factor 0.5"},
        {"'rope_parameters': {'partial_rotary_factor': 0.25}", "partial_rotary_factor 0.25"},
        {"'rope_theta': 0", "rope_theta"},
        {YARN_WITH(", 'beta_fast': 0.5"), "beta_fast is less"},
        {YARN_WITH(", 'rope_theta': 1"), "more than 1"},
        {YARN_WITH(", 'truncate': 'no'"), "truncate"},
        {GEMMA3 ", " YARN_WITH(", 'truncate': false"), "truncate false"},
        {GEMMA3 ", 'rope_parameters': {'full_attention': {}}, 'rope_scaling': {'factor': 2}",
         "must name its rope_type"},
        {GEMMA3 ", 'rope_parameters': {'rope_theta': 5}", "for each layer type"},
        {GEMMA3 ", 'rope_parameters': {'sliding_attention': {'rope_type': 'proportional'}}",
         "rope_type \"proportional\""},
    };
    assert_all_refused(*state, cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(every_spelling_of_llama3_gives_the_frequencies_of_transformers),
        folder_test(yarn_rounds_its_ramp_unless_truncate_is_false),
        folder_test(yarn_takes_its_scale_as_transformers_does),
        folder_test(yarn_lengthens_the_context),
        folder_test(gemma3_scales_only_its_full_layers),
        folder_test(what_is_not_supported_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
