#include "model/self_check.h"

#include "kernels/backend.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

enum fault { FAULT_SCALE, FAULT_NAN, FAULT_DECODE_ATTENTION, FAULT_COUNT };

static struct {
    enum fault fault;
    const struct device_ops *real_device;
    const struct backend_ops *real_backend;
    struct backend_ops backend_ops;
    uint32_t attend_count, layer_count;
} saboteur;

/* In the second step, the last layer reads the first one's pages. */
static void faulty_attend(struct backend *backend, uint32_t layer,
                          const struct attention_weights *weights)
{
    bool is_decode = saboteur.attend_count++ >= saboteur.layer_count;
    saboteur.real_backend->attend(backend, is_decode ? 0 : layer, weights);
}

static struct backend *faulty_create(struct sluice_device *device,
                                     const struct backend_options *options)
{
    struct backend_options changed = *options;
    if (saboteur.fault == FAULT_SCALE) changed.shape.attention_scale *= 1.1f;
    if (saboteur.fault == FAULT_NAN) changed.shape.norm_epsilon = NAN;
    struct backend *backend = saboteur.real_device->backend_create(device, &changed);
    if (saboteur.fault != FAULT_DECODE_ATTENTION) return backend;
    saboteur.layer_count = options->shape.layer_count;
    saboteur.attend_count = 0;
    saboteur.real_backend = backend->ops;
    saboteur.backend_ops = *backend->ops;
    saboteur.backend_ops.attend = faulty_attend;
    backend->ops = &saboteur.backend_ops;
    return backend;
}

static void a_sound_device_passes(void **state)
{
    (void)state;
    const uint32_t head_sizes[] = {40, 64, 8, 80, 128, 256, SLUICE_MAX_HEAD_SIZE};
    size_t count = test_device_is_slow() ? 2 : COUNT_OF(head_sizes);
    for (size_t i = 0; i < count; i++) {
        struct error error;
        if (!self_check(test_device, head_sizes[i], &error)) fail_msg("%s", error.message);
    }
}

static void a_faulty_device_is_refused(void **state)
{
    (void)state;
    struct sluice_device *device = test_device_open(1);
    struct device_ops ops = *device->ops;
    ops.backend_create = faulty_create;
    saboteur.real_device = device->ops;
    device->ops = &ops;
    for (saboteur.fault = 0; saboteur.fault < FAULT_COUNT; saboteur.fault++) {
        struct error error;
        assert_false(self_check(device, 64, &error));
        assert_error_names(&error, "failed its self-check");
        assert_error_names(&error, " at position ");
    }
    device->ops->close(device);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_device_passes),
        cmocka_unit_test(a_faulty_device_is_refused),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
