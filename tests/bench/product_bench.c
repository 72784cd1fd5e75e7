/* The CPU's matrix products at Qwen3-0.6B's sizes, beside this machine's measured ceilings.
 * It is compiled once for each vector layer.
 *
 *   product_bench_BUILD [THREADS [int8|mxfp4]]
 *
 * Each shape has a matrix for each of 28 layers, and a round walks all the shapes, so that weights
 * come from memory as they do in a model. Every figure is the best of its rounds. */
#include <stdio.h>
#include <stdlib.h>

#include "base/check.h"
#include "base/random.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/multiply.h"
#include "kernels/cpu/pack.h"
#include "kernels/cpu/simd/integer_inputs.h"
#include "kernels/host/memory.h"
#include "tests/bench/clock.h"

#define SPELL(name) #name
#define NAME_OF(name) SPELL(name)

enum {
    LAYERS = 28,
    MOST_ROWS = 512,
    MOST_WIDTH = 6144,
    ROUNDS = 5,
    READ_BYTES = 1 << 30,
    READ_TASKS = 256,
    PEAK_TASKS = 256,
    PEAK_STEPS = 200000,
};

static const struct shape {
    const char *name;
    uint32_t outputs, inputs;
    enum product_kind kind;
} shapes[] = {
    {"qkv", 4096, 1024, PRODUCT_STORE},
    {"output", 1024, 2048, PRODUCT_ADD},
    {"gate_up", 6144, 1024, PRODUCT_GATE},
    {"down", 1024, 3072, PRODUCT_ADD},
};

struct bench {
    struct cpu_device *device;
    enum weight_format format;
    struct linear linears[COUNT_OF(shapes)][LAYERS];
    const float *inputs;
    struct product product; /* its buffers */
};

struct read_job {
    const char *memory;
    uint32_t streams, ahead_bytes;
};

static void *allocate(struct bench *bench, size_t bytes)
{
    void *memory = host_alloc(&bench->device->base, bytes);
    CHECK(memory);
    return memset(memory, 1, bytes);
}

static double time_tasks(struct bench *bench, uint32_t count, task_function *task, const void *job)
{
    double best = INFINITY;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        double start = now_s();
        workers_run(bench->device->workers, count, task, job);
        best = fmin(best, now_s() - start);
    }
    return best;
}

static void read_task(const void *context, uint32_t task, uint32_t thread)
{
    (void)thread;
    const struct read_job *job = context;
    size_t task_bytes = READ_BYTES / READ_TASKS, stream_bytes = task_bytes / job->streams;
    words seen = {0};
    for (size_t offset = 0; offset < stream_bytes; offset += CACHE_LINE_BYTES) {
        for (uint32_t stream = 0; stream < job->streams; stream++) {
            const char *line = job->memory + task * task_bytes + stream * stream_bytes + offset;
            if (job->ahead_bytes) __builtin_prefetch(line + job->ahead_bytes, 0, 2);
            seen ^= words_load(line);
        }
    }
    __asm__ volatile("" : : "m"(seen));
}

/* Bytes a second: the best of several ways to touch each line of a block far larger than a cache.
 */
static double measure_bandwidth(struct bench *bench)
{
    char *memory = allocate(bench, READ_BYTES);
    double best = 0;
    for (uint32_t streams = 1; streams <= 8; streams *= 2) {
        for (uint32_t ahead_bytes = 0; ahead_bytes <= 4096; ahead_bytes += 4096) {
            struct read_job job = {memory, streams, ahead_bytes};
            best = fmax(best, READ_BYTES / time_tasks(bench, READ_TASKS, read_task, &job));
        }
    }
    free(memory);
    return best;
}

/* The products' own instructions, on registers alone. */
static void float_peak_task(const void *context, uint32_t task, uint32_t thread)
{
    (void)context, (void)thread;
    floats sums[TILE_SUMS], factor = floats_splat(1.0f / (float)(task + 3));
    for (uint32_t i = 0; i < TILE_SUMS; i++)
        sums[i] = floats_splat((float)i);
    for (uint32_t step = 0; step < PEAK_STEPS; step++) {
#pragma GCC unroll 32
        for (uint32_t i = 0; i < TILE_SUMS; i++) {
#if HAS_BF16_DOT
            sums[i] = floats_dot_bf16((words)factor, (words)factor, sums[i]);
#else
            sums[i] = floats_fma(sums[i], factor, factor);
#endif
        }
    }
    floats total = {0};
#pragma GCC unroll 32
    for (uint32_t i = 0; i < TILE_SUMS; i++)
        total += sums[i];
    __asm__ volatile("" : : "m"(total));
}

static void integer_peak_task(const void *context, uint32_t task, uint32_t thread)
{
    (void)context, (void)thread;
    words sums[TILE_SUMS], factor = task + (words){0};
    for (uint32_t i = 0; i < TILE_SUMS; i++)
        sums[i] = i + (words){0};
    for (uint32_t step = 0; step < PEAK_STEPS; step++) {
#pragma GCC unroll 32
        for (uint32_t i = 0; i < TILE_SUMS; i++) {
            __asm__ volatile("" : "+v"(factor)); /* so that each product is made anew */
            sums[i] = words_dot_halves(factor, factor, sums[i]);
        }
    }
    words total = {0};
#pragma GCC unroll 32
    for (uint32_t i = 0; i < TILE_SUMS; i++)
        total += sums[i];
    __asm__ volatile("" : : "m"(total));
}

/* Operations a second. The dot of bytes issues as often as that of halves, on twice the values. */
static double measure_peak(struct bench *bench, enum weight_format format)
{
    bool is_float = format == WEIGHTS_BF16;
    uint32_t products = is_float ? 1 + HAS_BF16_DOT : inputs_are_bytes(format) ? 4 : 2;
    return 2.0 * products * LANES * TILE_SUMS * PEAK_STEPS * PEAK_TASKS /
           time_tasks(bench, PEAK_TASKS, is_float ? float_peak_task : integer_peak_task, NULL);
}

static void make_weights(struct bench *bench, const float *values)
{
    static uint8_t exponents[MOST_WIDTH * 1024 / MXFP4_GROUP];
    memset(exponents, 120, sizeof exponents);
    for (uint32_t i = 0; i < COUNT_OF(shapes); i++) {
        bool is_gated = shapes[i].kind == PRODUCT_GATE;
        struct tensor weight = {values, SLUICE_FP32, shapes[i].outputs >> is_gated,
                                shapes[i].inputs,
                                bench->format == WEIGHTS_MXFP4 ? exponents : NULL};
        struct linear_source source = {weight, .as_int8 = bench->format == WEIGHTS_INT8};
        struct linear_source sources[] = {source, source};
        enum linear_kind kind = is_gated ? LINEAR_GATED : LINEAR_PLAIN;
        struct linear linear = linear_measure(bench->device->kernels->plain_format, kind, sources);
        char *memory = allocate(bench, LAYERS * linear_bytes(&linear));
        for (uint32_t layer = 0; layer < LAYERS; layer++) {
            linear_pack(bench->device, &linear, memory + layer * linear_bytes(&linear), kind,
                        sources);
            bench->linears[i][layer] = linear;
        }
    }
}

static void make_inputs(struct bench *bench)
{
    size_t count = (size_t)MOST_WIDTH * 1024, bytes = operands_bytes(MOST_ROWS, blocks_for(3072));
    float *values = allocate(bench, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(random_uniform(1, i) - 0.5) / 4;
    make_weights(bench, values);
    bench->product = (struct product){
        .rows.data = allocate(bench, bytes),
        .floats = allocate(bench, (size_t)MOST_ROWS * (MOST_WIDTH | BLOCK_SIZE) * sizeof *values),
    };
    bench->inputs = values;
}

static double time_layers(struct bench *bench, uint32_t shape, uint32_t rows)
{
    struct product product = bench->product;
    product.kind = shapes[shape].kind;
    product.rows = operands_for(bench->linears[shape], product.rows.data);
    product.row_count = rows;
    product.stride = shapes[shape].outputs | BLOCK_SIZE; /* spreads rows over cache sets */
    for (uint32_t row = 0; row < rows; row++)
        bench->device->kernels->store_row(product.rows, row, bench->inputs + row * 3072);
    double start = now_s();
    for (uint32_t layer = 0; layer < LAYERS; layer++) {
        product.linear = &bench->linears[shape][layer];
        cpu_multiply(bench->device, &product, 1);
    }
    return now_s() - start;
}

static void report(struct bench *bench, uint32_t rows, double bandwidth, double peak)
{
    double best[COUNT_OF(shapes)];
    for (uint32_t round = 0; round < ROUNDS; round++)
        for (uint32_t i = 0; i < COUNT_OF(shapes); i++)
            best[i] = fmin(round ? best[i] : INFINITY, time_layers(bench, i, rows));
    printf("%4u", rows);
    for (uint32_t i = 0; i < COUNT_OF(shapes); i++) {
        double bytes = (double)linear_bytes(bench->linears[i]) * LAYERS / best[i];
        double flops = 2.0 * shapes[i].outputs * shapes[i].inputs * rows * LAYERS / best[i];
        if (bytes / bandwidth > flops / peak)
            printf("  %6.1f GB/s    %3.0f%%", bytes * 1e-9, 100 * bytes / bandwidth);
        else
            printf("  %6.0f GOP/s   %3.0f%%", flops * 1e-9, 100 * flops / peak);
    }
    printf("\n");
}

int main(int argc, char **argv)
{
    static struct bench bench;
    struct error error = {"this processor cannot run this build"};
    const struct cpu_kernels *kernels = cpu_find_kernels(NAME_OF(BUILD_NAME));
    uint32_t threads = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0;
    struct sluice_device *device = kernels ? cpu_device_open(kernels, threads, &error) : NULL;
    if (!device) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    bench.device = cpu_device_of(device);
    bool is_int8 = argc > 2 && strcmp(argv[2], "int8") == 0;
    bool is_mxfp4 = argc > 2 && strcmp(argv[2], "mxfp4") == 0;
    if (argc > 2 && !is_int8 && !is_mxfp4) {
        fprintf(stderr, "the format is int8, mxfp4 or left out, not %s\n", argv[2]);
        return 1;
    }
    bench.format = is_int8 ? WEIGHTS_INT8 : is_mxfp4 ? WEIGHTS_MXFP4 : kernels->plain_format;
    double bandwidth = measure_bandwidth(&bench), peak = measure_peak(&bench, bench.format);
    printf("%s: reads %.1f GB/s, peak %.0f GOP/s, in floats %.0f\nrows", device->description,
           bandwidth * 1e-9, peak * 1e-9, measure_peak(&bench, WEIGHTS_BF16) * 1e-9);
    for (uint32_t i = 0; i < COUNT_OF(shapes); i++)
        printf("  %-7s %4u x %4u", shapes[i].name, shapes[i].outputs, shapes[i].inputs);
    printf("\n");
    make_inputs(&bench);
    static const uint32_t row_counts[] = {1, 2, 4, 8, 16, 64, MOST_ROWS};
    for (uint32_t i = 0; i < COUNT_OF(row_counts); i++)
        report(&bench, row_counts[i], bandwidth, peak);
    sluice_device_close(device);
    return 0;
}
