/* One decode row over 300 keys, with head sinks, three ways: in one call, in chained calls, and as
 * three parts merged by LSE. Against an installed library:
 *
 *   cc attention_merge.c -lsluice-attention -lm && ./a.out [cpu|cuda] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <sluice/attention.h>

enum { KEYS = 300, PAGES = 10, HEADS = 4, SIZE = 64, PARTS = 3, ROW = HEADS * SIZE };

static struct sluice_device *device;
static void *allocations[32];
static size_t allocation_count;

static void require(bool succeeded)
{
    if (succeeded) return;
    fprintf(stderr, "%s\n", sluice_device_error(device));
    exit(1);
}

/* Device memory, with a copy of `host` if that is not NULL. */
static void *on_device(const void *host, size_t bytes)
{
    void *memory = allocations[allocation_count++] = sluice_device_alloc(device, bytes);
    require(memory && (!host || sluice_device_upload(device, memory, host, bytes)));
    return memory;
}

static struct sluice_rows wavy_rows(size_t rows, size_t heads, float pace)
{
    static float values[KEYS * SIZE];
    for (size_t i = 0; i < rows * heads * SIZE; i++)
        values[i] = sinf(pace * (float)i);
    void *data = on_device(values, rows * heads * SIZE * sizeof(float));
    return (struct sluice_rows){data, SLUICE_FP32, heads * SIZE, SIZE};
}

static struct sluice_output new_output(const float *sinks)
{
    struct sluice_rows rows = {on_device(NULL, ROW * sizeof(float)), SLUICE_FP32, ROW, SIZE};
    return (struct sluice_output){rows, on_device(NULL, HEADS * sizeof(float)), sinks};
}

/* Writes the keys and values to pages, in an order that only the block table knows. */
static struct sluice_input fill_cache(const struct sluice_kv_format *format)
{
    uint32_t table[PAGES] = {7, 2, 9, 0, 4, 1, 8, 3, 6, 5}, slots[KEYS];
    for (uint32_t i = 0; i < KEYS; i++)
        slots[i] = table[i / SLUICE_PAGE_TOKENS] * SLUICE_PAGE_TOKENS + i % SLUICE_PAGE_TOKENS;
    size_t page_bytes = sluice_page_bytes(device, format);
    struct sluice_kv_write write = {
        .format = *format,
        .pages = {on_device(NULL, PAGES * page_bytes), page_bytes},
        .row_count = KEYS,
        .keys = wavy_rows(KEYS, 1, 0.37f),
        .values = wavy_rows(KEYS, 1, 0.0011f),
        .slots = on_device(slots, sizeof slots),
    };
    require(sluice_write_kv(device, &write));
    return (struct sluice_input){
        .queries = wavy_rows(1, HEADS, 0.37f),
        .pages = write.pages,
        .tables = on_device(table, sizeof table),
        .scale = 1 / sqrtf(SIZE),
    };
}

/* Prints how far `other` is from `single`, and returns whether it is within `tolerance`. */
static bool compare(const char *name, const struct sluice_output *single,
                    const struct sluice_output *other, float tolerance)
{
    float want[ROW], got[ROW], distance = 0;
    require(sluice_device_download(device, want, single->rows.data, sizeof want));
    require(sluice_device_download(device, got, other->rows.data, sizeof got));
    for (size_t i = 0; i < ROW; i++)
        distance += fabsf(got[i] - want[i]) / ROW;
    printf("%s: mean distance from one call %g\n", name, distance);
    return distance <= tolerance;
}

int main(int argc, char **argv)
{
    char message[256];
    device = sluice_device_open(argc > 1 ? argv[1] : "auto", 0, message, sizeof message);
    if (!device) {
        fprintf(stderr, "%s\n", message);
        return 1;
    }
    struct sluice_plan_options options = {{1, SIZE, SLUICE_BF16}, HEADS, 1, 1, 1 << 20};
    struct sluice_input input = fill_cache(&options.format);
    const float *sinks = on_device((float[HEADS]){0, 3, 6, -2}, HEADS * sizeof(float));

    struct sluice_sequence sequence = {1, KEYS - 1, KEYS, 0};
    struct sluice_batch batch = {&sequence, 1, .reach_left = SLUICE_UNLIMITED, .reach_right = 0};
    struct sluice_plan *plan = sluice_plan_create(device, &options);
    require(plan && sluice_plan_set(plan, &batch));
    struct sluice_output single = new_output(sinks);
    require(sluice_attend(plan, &input, &single));

    /* Chained: cut at the plan's split boundaries, this gives the very same bits. */
    struct sluice_state state = {{1, HEADS, SIZE},
                                 on_device(NULL, ROW * sizeof(float)),
                                 on_device(NULL, HEADS * sizeof(float)),
                                 on_device(NULL, HEADS * sizeof(float))};
    struct sluice_output chained = new_output(sinks);
    require(sluice_state_reset(device, &state));
    for (uint32_t key = 0; key < KEYS; key = sluice_plan_next_split(plan, key))
        require(sluice_accumulate(plan, &input, key, sluice_plan_next_split(plan, key), &state));
    require(sluice_finish(device, &state, &chained));

    /* Merged: each part is finished without the sinks, and the merge adds them once. */
    struct sluice_part parts[PARTS];
    for (uint32_t i = 0; i < PARTS; i++) {
        struct sluice_output part = new_output(NULL);
        require(sluice_state_reset(device, &state) &&
                sluice_accumulate(plan, &input, i * KEYS / PARTS, (i + 1) * KEYS / PARTS, &state) &&
                sluice_finish(device, &state, &part));
        parts[i] = (struct sluice_part){part.rows, part.lse};
    }
    struct sluice_output merged = new_output(sinks);
    require(sluice_merge(device, &state.extent, parts, PARTS, &merged));

    bool agree = compare("chained", &single, &chained, 0);
    agree &= compare("merged", &single, &merged, 1e-3f);
    sluice_plan_destroy(plan);
    while (allocation_count > 0)
        sluice_device_free(device, allocations[--allocation_count]);
    sluice_device_close(device);
    return agree ? 0 : 1;
}
