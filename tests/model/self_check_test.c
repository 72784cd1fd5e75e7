#include "model/self_check.h"

#include <math.h>

#include "kernels/backend.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

#define LLAMA "tests/fixtures/tiny-llama"
#define GPT_OSS "tests/fixtures/tiny-gpt-oss"
#define GEMMA2 "tests/fixtures/gemma2"
#define GEMMA3 "tests/fixtures/gemma3"
#define QWEN3_MOE "tests/fixtures/qwen3-moe-fused"

enum fault {
    FAULT_SCALE,
    FAULT_NAN,
    FAULT_DECODE_ATTENTION,
    FAULT_FP8_DECODE_ATTENTION,
    FAULT_WINDOW,
    FAULT_NO_SINKS,
    FAULT_SCORE_CAP,
    FAULT_LOGIT_CAP,
    FAULT_ROUTING,
    FAULT_DECODE_EXPERTS,
};

static struct {
    enum fault fault;
    const struct device_ops *real_device;
    const struct backend_ops *real_backend;
    struct backend_ops backend_ops;
    uint32_t step_count;
    bool has_fp8_cache;
} saboteur;

static void faulty_attend(struct backend *backend, uint32_t layer,
                          const struct attention_weights *weights)
{
    saboteur.step_count += layer == 0;
    struct attention_weights changed = *weights;
    if (saboteur.fault == FAULT_NO_SINKS) changed.sinks = NULL;
    bool spoils_decode = saboteur.fault == FAULT_DECODE_ATTENTION ||
                         (saboteur.fault == FAULT_FP8_DECODE_ATTENTION && saboteur.has_fp8_cache);
    bool reads_first_layer = spoils_decode && saboteur.step_count > 1;
    saboteur.real_backend->attend(backend, reads_first_layer ? 0 : layer, &changed);
}

static void faulty_experts(struct backend *backend, const struct expert_weights *weights)
{
    if (saboteur.fault != FAULT_DECODE_EXPERTS || saboteur.step_count == 1)
        saboteur.real_backend->experts(backend, weights);
}

static struct backend *faulty_create(struct sluice_device *device,
                                     const struct backend_options *options)
{
    struct backend_options changed = *options;
    if (saboteur.fault == FAULT_SCALE) changed.shape.attention_scale *= 1.1f;
    if (saboteur.fault == FAULT_NAN) changed.shape.norm_epsilon = NAN;
    if (saboteur.fault == FAULT_WINDOW) changed.shape.window += 1;
    if (saboteur.fault == FAULT_SCORE_CAP) changed.shape.attention_softcap = 0;
    if (saboteur.fault == FAULT_LOGIT_CAP) changed.shape.logit_softcap = 0;
    if (saboteur.fault == FAULT_ROUTING) changed.shape.experts.per_token -= 1;
    struct backend *backend = saboteur.real_device->backend_create(device, &changed);
    saboteur.step_count = 0;
    saboteur.has_fp8_cache = options->shape.has_fp8_cache;
    saboteur.real_backend = backend->ops;
    saboteur.backend_ops = *backend->ops;
    saboteur.backend_ops.attend = faulty_attend;
    saboteur.backend_ops.experts = faulty_experts;
    backend->ops = &saboteur.backend_ops;
    return backend;
}

static struct model_config config_of(const char *folder)
{
    struct model_config config;
    struct error error;
    if (!config_read(&config, folder, &error)) fail_msg("%s", error.message);
    return config;
}

static void a_sound_device_passes(void **state)
{
    (void)state;
    static const struct {
        const char *folder;
        uint32_t head_size;
    } cases[] = {
        {LLAMA, 40},
        {GPT_OSS, 64},
        {GEMMA2, 64},
        {LLAMA, 8},
        {LLAMA, 64},
        {LLAMA, 128},
        {LLAMA, SLUICE_MAX_HEAD_SIZE},
        {GEMMA2, 256},
        {GEMMA3, 256},
        {QWEN3_MOE, 128},
        {"tests/fixtures/mistral", 80},
    };
    for (size_t i = 0; i < (test_device_is_slow() ? 3 : COUNT_OF(cases)); i++) {
        struct model_config config = config_of(cases[i].folder);
        config.shape.head_size = cases[i].head_size;
        struct error error;
        if (!self_check(test_device, &config, &error)) fail_msg("%s", error.message);
    }
}

static struct sluice_device *open_faulty_device(struct device_ops *ops)
{
    struct sluice_device *device = test_device_open(1);
    *ops = *device->ops;
    ops->backend_create = faulty_create;
    saboteur.real_device = device->ops;
    device->ops = ops;
    return device;
}

static bool passes_with_fp8(struct sluice_device *device, const char *folder, uint32_t head_size,
                            struct error *error)
{
    struct model_config config = config_of(folder);
    config.shape.head_size = head_size;
    config.shape.has_fp8_cache = true;
    return self_check(device, &config, error);
}

static void an_fp8_cache_is_checked_too(void **state)
{
    (void)state;
    if (test_device->is_host) skip();
    struct error error;
    if (!passes_with_fp8(test_device, LLAMA, 128, &error) ||
        !passes_with_fp8(test_device, GPT_OSS, 64, &error))
        fail_msg("%s", error.message);
    assert_false(passes_with_fp8(test_device, LLAMA, 8, &error));
    assert_error_names(&error, "a head size that is a multiple of 16, not 8");

    struct device_ops ops;
    struct sluice_device *device = open_faulty_device(&ops);
    saboteur.fault = FAULT_FP8_DECODE_ATTENTION;
    assert_false(passes_with_fp8(device, LLAMA, 64, &error));
    assert_error_names(&error, " at position ");
    device->ops->close(device);
}

static void a_faulty_device_is_refused(void **state)
{
    (void)state;
    if (test_device_is_slow()) skip();
    static const struct {
        const char *folder;
        enum fault fault;
    } cases[] = {
        {LLAMA, FAULT_SCALE},
        {GPT_OSS, FAULT_NAN},
        {LLAMA, FAULT_DECODE_ATTENTION},
        {GPT_OSS, FAULT_DECODE_ATTENTION},
        {GPT_OSS, FAULT_WINDOW},
        {GPT_OSS, FAULT_NO_SINKS},
        {GEMMA2, FAULT_SCORE_CAP},
        {GEMMA2, FAULT_LOGIT_CAP},
        {GPT_OSS, FAULT_ROUTING},
        {QWEN3_MOE, FAULT_ROUTING},
        {GPT_OSS, FAULT_DECODE_EXPERTS},
    };
    struct device_ops ops;
    struct sluice_device *device = open_faulty_device(&ops);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct model_config config = config_of(cases[i].folder);
        struct error error;
        saboteur.fault = cases[i].fault;
        if (self_check(device, &config, &error)) fail_msg("missed case %zu", i);
        assert_error_names(&error, "failed its self-check");
        assert_error_names(&error, " at position ");
    }
    device->ops->close(device);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_device_passes),
        cmocka_unit_test(an_fp8_cache_is_checked_too),
        cmocka_unit_test(a_faulty_device_is_refused),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
