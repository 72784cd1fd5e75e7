/* Attention through the public interface, on random bf16 data in shuffled pages.
 *
 *   attention_bench DEVICE CASE...
 *
 * A case is HEADS/KV_HEADSxHEAD_SIZE:BATCH, then any of ,window=KEYS ,shared=KEYS and ,sinks.
 * A batch is groups joined by +, each COUNTxKEYS for decode rows or COUNTpKEYS for causal prefills.
 * With `shared`, the first keys of all sequences are in the same pages. ,apart=KEYS is the same,
 * but hides that from the plan.
 *
 *   attention_bench cuda 64/8x64:1x131072+31x4096,sinks 32/8x128:4p4096
 *
 * A time is the median of several rounds of calls back to back. The calls rotate through enough
 * copies of the cache to miss every hardware cache. The ceiling is the device's own copy, counting
 * bytes read and written; on the CPU that is one thread's. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "kernels/dtype.h"
#include "tests/bench/clock.h"

enum {
    MOST_SEQUENCES = 4096,
    MOST_HEADS = 256,
    ROUNDS = 5,
    ROTATED_BYTES = 512 << 20,
    SCRATCH_BYTES = 64 << 20,
    NOISE_ELEMENTS = 1 << 22,
};
static const double ROUND_SECONDS = 0.02;

struct bench_case {
    struct sluice_plan_options options;
    struct sluice_batch batch;
    struct sluice_sequence sequences[MOST_SEQUENCES];
    uint32_t shared_keys, page_count;
    bool reads_apart, has_sinks;
};

struct bench {
    struct sluice_device *device;
    void *noise; /* device: NOISE_ELEMENTS of bf16 */
    double copy_bytes_per_s;

    /* Of the case that is running. */
    struct sluice_plan *plan;
    struct sluice_input input;
    struct sluice_output output;
    char *pool;
    size_t copy_bytes, copy_count;
};

static void require(const struct bench *bench, bool succeeded)
{
    if (succeeded) return;
    fprintf(stderr, "attention_bench: %s\n", sluice_device_error(bench->device));
    exit(1);
}

static void *host_alloc(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (memory) return memory;
    perror("attention_bench");
    exit(1);
}

static void *device_alloc(const struct bench *bench, size_t bytes)
{
    void *memory = sluice_device_alloc(bench->device, bytes);
    require(bench, memory);
    return memory;
}

static void *device_copy_of(const struct bench *bench, const void *from, size_t bytes)
{
    void *memory = device_alloc(bench, bytes);
    require(bench, sluice_device_upload(bench->device, memory, from, bytes));
    return memory;
}

/* Random numbers are a valid page in any layout, and valid queries. */
static void *device_noise(const struct bench *bench, size_t bytes)
{
    char *memory = device_alloc(bench, bytes);
    for (size_t done = 0, piece = NOISE_ELEMENTS * sizeof(uint16_t); done < bytes; done += piece)
        require(bench, sluice_device_upload(bench->device, memory + done, bench->noise,
                                            MIN(piece, bytes - done)));
    return memory;
}

/* Of variance 1. */
static void *make_noise(const struct bench *bench)
{
    uint16_t *noise = host_alloc(NOISE_ELEMENTS, sizeof *noise);
    for (uint32_t i = 0; i < NOISE_ELEMENTS; i++) {
        double radius = sqrt(-2 * log(1 - random_uniform(1, i)));
        noise[i] = bf16_from_float((float)(radius * cos(2 * M_PI * random_uniform(2, i))));
    }
    void *memory = device_copy_of(bench, noise, NOISE_ELEMENTS * sizeof *noise);
    free(noise);
    return memory;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double seconds[ROUNDS])
{
    qsort(seconds, ROUNDS, sizeof *seconds, compare_doubles);
    return seconds[ROUNDS / 2];
}

static double measure_copy(const struct bench *bench)
{
    size_t bytes = sluice_device_stream(bench->device) ? (size_t)4 * ROTATED_BYTES : ROTATED_BYTES;
    void *from = device_noise(bench, bytes), *to = device_alloc(bench, bytes);
    double seconds[ROUNDS];
    for (uint32_t round = 0; round < ROUNDS; round++) {
        double start = now_s();
        require(bench, sluice_device_upload(bench->device, to, from, bytes));
        seconds[round] = now_s() - start;
    }
    sluice_device_free(bench->device, from);
    sluice_device_free(bench->device, to);
    return 2 * (double)bytes / median(seconds);
}

/* Moves `text` past `word` and a positive number, if it starts with them. */
static bool take(const char **text, const char *word, uint32_t *number)
{
    if (strncmp(*text, word, strlen(word)) != 0) return false;
    char *end;
    unsigned long value = strtoul(*text + strlen(word), &end, 10);
    if (value < 1 || value > SLUICE_MAX_KEYS) return false;
    *number = (uint32_t)value;
    *text = end;
    return true;
}

static bool parse_group(const char **text, uint32_t count, struct bench_case *problem)
{
    uint32_t keys;
    bool is_prefill = take(text, "p", &keys);
    if (!is_prefill && !take(text, "x", &keys)) return false;
    if (count > MOST_SEQUENCES - problem->batch.sequence_count) return false;
    uint32_t queries = is_prefill ? keys : 1;
    for (uint32_t i = 0; i < count; i++) {
        problem->sequences[problem->batch.sequence_count++] =
            (struct sluice_sequence){queries, (int32_t)(keys - queries), keys, problem->page_count};
        problem->page_count += DIVIDE_UP(keys, SLUICE_PAGE_TOKENS);
        problem->options.max_rows += queries;
    }
    return true;
}

static bool parse_case(const char *text, struct bench_case *problem)
{
    *problem = (struct bench_case){
        .options = {.format.dtype = SLUICE_BF16,
                    .max_sequences = MOST_SEQUENCES,
                    .scratch_bytes = SCRATCH_BYTES},
        .batch = {.sequences = problem->sequences, .reach_left = SLUICE_UNLIMITED},
    };
    struct sluice_plan_options *options = &problem->options;
    if (!take(&text, "", &options->query_heads) || !take(&text, "/", &options->format.kv_heads) ||
        !take(&text, "x", &options->format.head_size) || options->query_heads > MOST_HEADS)
        return false;
    for (uint32_t count; take(&text, problem->page_count ? "+" : ":", &count);)
        if (!parse_group(&text, count, problem)) return false;
    uint32_t window;
    if (take(&text, ",window=", &window)) problem->batch.reach_left = window - 1;
    problem->reads_apart = take(&text, ",apart=", &problem->shared_keys);
    take(&text, ",shared=", &problem->shared_keys);
    problem->has_sinks = strcmp(text, ",sinks") == 0;
    return problem->page_count && (problem->has_sinks || !*text);
}

/* Gives a page of its own to each entry that some row sees and that is not shared. */
static uint32_t number_pages(const struct bench_case *problem, uint32_t *tables)
{
    uint32_t count = problem->shared_keys / SLUICE_PAGE_TOKENS, shared_pages = count;
    for (uint32_t i = 0; i < problem->batch.sequence_count; i++) {
        const struct sluice_sequence *sequence = &problem->sequences[i];
        int64_t first_key = (int64_t)sequence->first_position - problem->batch.reach_left;
        for (uint32_t page = MAX(first_key, 0) / SLUICE_PAGE_TOKENS;
             page < DIVIDE_UP(sequence->key_count, SLUICE_PAGE_TOKENS); page++)
            tables[sequence->table_offset + page] = page < shared_pages ? page : count++;
    }
    return count;
}

static void make_pages(struct bench *bench, const struct bench_case *problem)
{
    uint32_t *tables = host_alloc(problem->page_count, sizeof *tables);
    uint32_t count = number_pages(problem, tables);
    const uint64_t prime = 2654435761; /* above any count, so that it permutes */
    for (uint32_t i = 0; i < problem->page_count; i++)
        tables[i] = (uint32_t)(tables[i] * prime % count);
    bench->input.tables = device_copy_of(bench, tables, problem->page_count * sizeof *tables);
    struct sluice_batch batch = problem->batch;
    batch.host_tables = problem->reads_apart ? NULL : tables;
    require(bench, sluice_plan_set(bench->plan, &batch));
    free(tables);

    bench->input.pages.page_stride = sluice_page_bytes(bench->device, &problem->options.format);
    bench->copy_bytes = count * bench->input.pages.page_stride;
    bench->copy_count = DIVIDE_UP(ROTATED_BYTES, bench->copy_bytes);
    bench->pool = device_noise(bench, bench->copy_count * bench->copy_bytes);
}

static void open_case(struct bench *bench, const struct bench_case *problem)
{
    static const float sinks[MOST_HEADS];
    const struct sluice_plan_options *options = &problem->options;
    bench->plan = sluice_plan_create(bench->device, options);
    require(bench, bench->plan);
    size_t head_size = options->format.head_size, width = options->query_heads * head_size;
    size_t bytes = options->max_rows * width * sizeof(uint16_t);
    bench->input = (struct sluice_input){
        .queries = {device_noise(bench, bytes), SLUICE_BF16, width, head_size},
        .scale = 1 / sqrtf((float)head_size),
    };
    bench->output = (struct sluice_output){
        .rows = {device_alloc(bench, bytes), SLUICE_BF16, width, head_size},
        .sinks = problem->has_sinks ? device_copy_of(bench, sinks, sizeof sinks) : NULL,
    };
    make_pages(bench, problem);
}

static void close_case(struct bench *bench)
{
    const void *owned[] = {bench->pool, bench->input.tables, bench->input.queries.data,
                           bench->output.rows.data, bench->output.sinks};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        sluice_device_free(bench->device, (void *)owned[i]);
    sluice_plan_destroy(bench->plan);
}

static double seconds_per_call(struct bench *bench, uint32_t calls)
{
    double start = now_s();
    for (uint32_t i = 0; i < calls; i++) {
        bench->input.pages.data = bench->pool + i % bench->copy_count * bench->copy_bytes;
        require(bench, sluice_attend(bench->plan, &bench->input, &bench->output));
    }
    uint16_t first;
    require(bench,
            sluice_device_download(bench->device, &first, bench->output.rows.data, sizeof first));
    return (now_s() - start) / calls;
}

/* Bytes count the keys and values that each sequence sees, shared or not. */
static void report(const struct bench *bench, const struct bench_case *problem, const char *name,
                   double seconds)
{
    double keys = 0, pairs = 0, window = problem->batch.reach_left + 1.0;
    for (uint32_t i = 0; i < problem->batch.sequence_count; i++) {
        const struct sluice_sequence *sequence = &problem->sequences[i];
        keys += fmin(sequence->key_count, window + sequence->query_count - 1);
        for (uint32_t row = 0; row < sequence->query_count; row++)
            pairs += fmin(sequence->first_position + row + 1, window);
    }
    const struct sluice_kv_format *format = &problem->options.format;
    double bytes = keys * format->kv_heads * format->head_size * 2 * sizeof(uint16_t);
    double operations = 4 * pairs * problem->options.query_heads * format->head_size;
    printf("%-42s %10.2f %8.0f %7.1f%% %8.1f\n", name, seconds * 1e6, bytes / seconds * 1e-9,
           100 * bytes / seconds / bench->copy_bytes_per_s, operations / seconds * 1e-12);
}

static bool run_case(struct bench *bench, const char *name)
{
    struct bench_case problem;
    if (!parse_case(name, &problem)) {
        fprintf(stderr, "attention_bench: '%s' is not a case\n", name);
        return false;
    }
    open_case(bench, &problem);
    seconds_per_call(bench, 1); /* loads the kernels */
    uint32_t calls = (uint32_t)ceil(ROUND_SECONDS / seconds_per_call(bench, 4));
    double seconds[ROUNDS];
    for (uint32_t round = 0; round < ROUNDS; round++)
        seconds[round] = seconds_per_call(bench, calls);
    report(bench, &problem, name, median(seconds));
    close_case(bench);
    return true;
}

int main(int argc, char **argv)
{
    char message[512] = "usage: attention_bench DEVICE CASE...";
    struct bench bench = {0};
    if (argc >= 3) bench.device = sluice_device_open(argv[1], 0, message, sizeof message);
    if (!bench.device) {
        fprintf(stderr, "%s\n", message);
        return 1;
    }
    bench.noise = make_noise(&bench);
    bench.copy_bytes_per_s = measure_copy(&bench);
    printf("copy: %.0f GB/s\n", bench.copy_bytes_per_s * 1e-9);
    printf("%-42s %10s %8s %8s %8s\n", "case", "us", "GB/s", "of copy", "TFLOP/s");
    bool succeeded = true;
    for (int i = 2; i < argc && succeeded; i++)
        succeeded = run_case(&bench, argv[i]);
    sluice_device_free(bench.device, bench.noise);
    sluice_device_close(bench.device);
    return !succeeded;
}
