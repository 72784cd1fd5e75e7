/* The fp8 cache. Its kernels are not in the library's interface, so only the host can call them
 * alone; forward_test has them on a GPU. */
#include <stdlib.h>

#include "kernels/cuda/attention.h"
#include "kernels/cuda/fp8_pages.h"
#include "kernels/dtype.h"
#include "kernels/shape.h"
#include "tests/kernels/attention_rig.h"

/* By E4M3's definition, and not by its bits. */
static float nearest_fp8(float value)
{
    if (isnan(value)) return value;
    float magnitude = fminf(fabsf(value), 448);
    float step = ldexpf(1, ilogbf(fmaxf(magnitude, 0x1p-6f)) - 3);
    return copysignf(nearbyintf(magnitude / step) * step, value);
}

static struct sluice_pages narrow_pool(struct rig *rig)
{
    const struct sluice_kv_format *format = &rig->problem.format;
    uint32_t rows = rig->page_count * SLUICE_PAGE_TOKENS, *slots = calloc(rows, sizeof *slots);
    for (uint32_t row = 0; row < rows; row++)
        slots[row] = row;
    size_t stride = cuda_page_bytes(format) / 2;
    struct fp8_write write = {rig->input.pages,
                              {rig_upload(rig, NULL, rig->page_count * stride), stride},
                              rig_upload(rig, slots, rows * sizeof *slots),
                              rows,
                              format->kv_heads,
                              format->head_size};
    fp8_write_launch(cuda_device_of(rig->device), &write);
    free(slots);
    return write.to;
}

static uint16_t *download_pool(struct rig *rig, size_t *count)
{
    size_t bytes = rig->page_count * rig->input.pages.page_stride;
    uint16_t *pool = malloc(bytes);
    assert_call(rig->device,
                sluice_device_download(rig->device, pool, rig->input.pages.data, bytes));
    *count = bytes / sizeof *pool;
    return pool;
}

static void replace_pool(struct rig *rig, uint16_t *pool, size_t count)
{
    rig->input.pages.data = rig_upload(rig, pool, count * sizeof *pool);
    free(pool);
}

/* Closes the rig, and returns how many outputs were NaN, both ways. */
static size_t assert_fp8_equals_rounded_bf16(struct rig *rig)
{
    struct sluice_input narrow = rig->input;
    narrow.pages = narrow_pool(rig);
    assert_call(rig->device, cuda_attend_fp8(rig->plan, &narrow, &rig->output));
    struct answer got = rig_read(rig, &rig->output);

    size_t count, nan_count = 0;
    uint16_t *pool = download_pool(rig, &count);
    for (size_t i = 0; i < count; i++)
        pool[i] = bf16_from_float(nearest_fp8(bf16_to_float(pool[i])));
    replace_pool(rig, pool, count);
    assert_call(rig->device, cuda_attend(rig->plan, &rig->input, &rig->output));
    struct answer want = rig_read(rig, &rig->output);

    for (size_t i = 0; i < (size_t)got.extent.rows * got.extent.heads * got.extent.head_size; i++) {
        if (isnan(got.values[i]) && isnan(want.values[i]))
            nan_count++;
        else
            assert_close(got.values[i], want.values[i], 0);
    }
    answer_free(&got);
    answer_free(&want);
    rig_close(rig);
    return nan_count;
}

static void attention_over_fp8_has_the_bits_of_bf16_over_rounded_pages(void **state)
{
    (void)state;
    static const struct {
        uint32_t head_size, group;
    } shapes[] = {{16, 1}, {64, 8}, {64, 12}, {80, 2}, {128, 4}, {128, 9}, {256, 2}, {512, 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct attention_case problem =
            case_of(i % 2 ? 1 : 2, shapes[i].group, shapes[i].head_size);
        case_add(&problem, 1, 270);
        case_add(&problem, 1, 135);
        problem.sequences[1].shared_pages = 4;
        case_add(&problem, 20, 150);
        struct rig rig;
        rig_open(&rig, test_device, &problem);
        assert_int_equal(assert_fp8_equals_rounded_bf16(&rig), 0);
    }
}

/* A row with one key returns its value. */
static void every_bf16_value_rounds_to_the_nearest_and_nan_stays(void **state)
{
    (void)state;
    enum { HEADS = 8, HEAD_SIZE = 512, ROWS = (1 << 16) / HEADS / HEAD_SIZE, BF16_NANS = 254 };
    struct attention_case problem = case_of(HEADS, 1, HEAD_SIZE);
    for (uint32_t row = 0; row < ROWS; row++)
        case_add(&problem, 1, 1);
    struct rig rig;
    rig_open(&rig, test_device, &problem);
    size_t count;
    uint16_t *pool = download_pool(&rig, &count);
    struct sluice_pages pages = {pool, rig.input.pages.page_stride};
    const uint32_t *page_of_row = rig.host_tables + rig.page_count - ROWS;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        uint32_t slot = page_of_row[bits / HEAD_SIZE / HEADS] * SLUICE_PAGE_TOKENS;
        page_row(pages, HEAD_SIZE, slot, bits / HEAD_SIZE % HEADS, PAGE_VALUES)[bits % HEAD_SIZE] =
            (uint16_t)bits;
    }
    replace_pool(&rig, pool, count);
    assert_int_equal(assert_fp8_equals_rounded_bf16(&rig), BF16_NANS);
}

enum { MOST_LAYERS = 7 };

static void assert_layers_are_apart(const struct backend_shape *shape)
{
    struct kv_layout layout = kv_layout_of(shape);
    uint32_t taken_halves[MOST_LAYERS] = {0};
    for (uint32_t layer = 0; layer < shape->layer_count; layer++) {
        struct kv_place place = kv_place_of(shape, layer);
        bool is_full = shape->layer_kinds[layer] == LAYER_FULL;
        assert_int_equal(place.is_fp8, is_full);
        assert_int_equal(place.table < layout.full_table_count, is_full);
        assert_true(place.table < layout.table_count &&
                    place.layer_in_page < layout.layers_per_page);
        uint32_t halves = (is_full ? 1u << place.is_second_half : 3u) << 2 * place.layer_in_page;
        assert_false(taken_halves[place.table] & halves);
        taken_halves[place.table] |= halves;
    }
    for (uint32_t table = 0; table < layout.table_count; table++)
        assert_true(taken_halves[table]);
    uint32_t full = count_layers(shape, LAYER_FULL, shape->layer_count);
    if (full) assert_int_equal(layout.layers_per_page, (full + 1) / 2);
}

static void a_page_is_half_as_large_and_no_two_layers_overlap(void **state)
{
    (void)state;
    for (uint32_t layers = 1; layers <= MOST_LAYERS; layers++)
        for (uint32_t kinds = 0; kinds < 1u << layers; kinds++) {
            struct backend_shape shape = {.layer_count = layers, .has_fp8_cache = true};
            for (uint32_t layer = 0; layer < layers; layer++)
                shape.layer_kinds[layer] = kinds >> layer & 1;
            assert_layers_are_apart(&shape);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_over_fp8_has_the_bits_of_bf16_over_rounded_pages),
        cmocka_unit_test(every_bf16_value_rounds_to_the_nearest_and_nan_stays),
        cmocka_unit_test(a_page_is_half_as_large_and_no_two_layers_overlap),
    };
    char *arguments[] = {"fp8_cache_test", "cuda-on-host"};
    return test_on_devices(COUNT_OF(arguments), arguments, tests, COUNT_OF(tests));
}
