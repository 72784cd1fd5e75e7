/* Whole steps of a model with dummy weights, with no scheduler or server around them.
 *
 *   step_bench [--int8] DEVICE FOLDER GB_PER_S CASE...
 *
 * FOLDER holds a config.json, and GB_PER_S is the device's measured memory bandwidth. A case is
 *
 *   decode:BATCH:CONTEXT   greedy decoding, after CONTEXT tokens in each of BATCH sequences
 *   sample:BATCH:CONTEXT   the same at temperature 0.8 and top_p 0.95
 *   prefill:BATCH:CONTEXT  BATCH prompts of CONTEXT tokens, in steps of the server's default size
 *
 * Every figure is the median of its rounds. The memory limit is the time that it takes to read the
 * weights and the cache once for each step. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/check.h"
#include "kvcache/footprint.h"
#include "model/model.h"
#include "tests/bench/clock.h"

enum { ROUNDS = 3, DECODE_STEPS = 16, MOST_SLOTS = 1024, MOST_CONTEXT = 1 << 20 };
enum { MOST_ROWS = 8192, HOST_PREFILL_ROWS = 512 };

struct bench_case {
    const char *name;
    bool is_prefill, draws;
    uint32_t batch, context;
};

struct slot {
    uint32_t first_page, mapped_pages;
    uint32_t ring_pages; /* a window table goes round these */
    uint32_t most_tokens, cached_tokens;
};

struct bench {
    struct model *model;
    const struct backend_shape *shape;
    struct kv_layout layout;
    double weight_bytes, expert_bytes, bytes_per_s; /* the weights are without the experts */
    bool as_int8;
    uint32_t in_flight;
    struct slot slots[MOST_SLOTS];

    struct step step;
    struct step_sequence sequences[MOST_SLOTS];
    struct step_output outputs[MOST_SLOTS];
    uint32_t tokens[MOST_ROWS];
    struct page_update *page_updates;
};

static void require(bool succeeded, const struct error *error)
{
    if (succeeded) return;
    fprintf(stderr, "step_bench: %s\n", error->message);
    exit(1);
}

static void start_step(struct bench *bench)
{
    bench->step = (struct step){bench->sequences, bench->tokens, bench->outputs,
                                .page_updates = bench->page_updates};
}

static void map_page(struct bench *bench, uint32_t slot_index, uint32_t entry)
{
    const struct slot *slot = &bench->slots[slot_index];
    for (uint32_t table = 0, first = slot->first_page; table < bench->layout.table_count; table++) {
        bool is_full = table < bench->layout.full_table_count;
        uint32_t page_count = is_full ? kv_pages_for(slot->most_tokens) : slot->ring_pages;
        bench->page_updates[bench->step.page_update_count++] =
            (struct page_update){slot_index, table, entry, first + entry % page_count};
        first += page_count;
    }
}

/* Adds rows to the step, and samples the last. */
static void add_sequence(struct bench *bench, uint32_t index, uint32_t position, uint32_t count,
                         bool draws)
{
    struct step *step = &bench->step;
    struct slot *slot = &bench->slots[index];
    for (; slot->mapped_pages * SLUICE_PAGE_TOKENS < position + count; slot->mapped_pages++)
        map_page(bench, index, slot->mapped_pages);
    slot->cached_tokens = MAX(slot->cached_tokens, position + count);
    for (uint32_t i = 0; i < count; i++)
        step->tokens[step->row_count++] =
            random_bits(index, position + i) % bench->shape->vocab_size;
    step->outputs[step->output_count++] = (struct step_output){
        .row = step->row_count - 1,
        .sequence = step->sequence_count,
        .target = TOKEN_TO_SAMPLE,
        .sampling = {index, .temperature = draws ? 0.8f : 0, .top_p = draws ? 0.95f : 1,
                     .repetition_penalty = 1},
    };
    step->sequences[step->sequence_count++] =
        (struct step_sequence){index, position, .token_count = count};
}

static void wait_until(struct bench *bench, uint32_t most_in_flight)
{
    for (struct error error; bench->in_flight > most_in_flight; bench->in_flight--) {
        const struct token_result *results = model_wait(bench->model, &error);
        require(results, &error);
        CHECK(results[0].chosen.token != TOKEN_INVALID);
    }
}

static void submit(struct bench *bench)
{
    struct error error;
    if (bench->step.row_count == 0) return;
    wait_until(bench, model_backend(bench->model)->max_steps_in_flight - 1);
    require(model_submit(bench->model, &bench->step, &error), &error);
    bench->in_flight++;
    start_step(bench);
}

static void prefill(struct bench *bench, const struct bench_case *job, bool uses_cache)
{
    uint32_t rows = model_backend(bench->model)->device->is_host ? HOST_PREFILL_ROWS : MOST_ROWS;
    for (uint32_t slot = 0; slot < job->batch; slot++)
        for (uint32_t done = uses_cache ? bench->slots[slot].cached_tokens : 0;
             done < job->context;) {
            uint32_t count = MIN(job->context - done, rows - bench->step.row_count);
            add_sequence(bench, slot, done, count, false);
            done += count;
            if (bench->step.row_count == rows) submit(bench);
        }
    submit(bench);
    wait_until(bench, 0);
}

static void decode(struct bench *bench, const struct bench_case *job)
{
    for (uint32_t i = 0; i < DECODE_STEPS; i++) {
        for (uint32_t slot = 0; slot < job->batch; slot++) {
            add_sequence(bench, slot, job->context + i, 1, job->draws);
            bench->tokens[slot] = TOKEN_LAST_SAMPLED;
        }
        submit(bench);
    }
    wait_until(bench, 0);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_round_s(struct bench *bench, const struct bench_case *job)
{
    double seconds[ROUNDS];
    if (!job->is_prefill) prefill(bench, job, true);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        double start = now_s();
        if (job->is_prefill)
            prefill(bench, job, false);
        else
            decode(bench, job);
        seconds[round] = now_s() - start;
    }
    qsort(seconds, ROUNDS, sizeof *seconds, by_value);
    return seconds[ROUNDS / 2];
}

static double cache_bytes_read(const struct bench *bench, uint32_t context)
{
    const struct backend_shape *shape = bench->shape;
    double keys = 0;
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        keys += shape->layer_kinds[layer] == LAYER_WINDOW ? MIN(context, shape->window) : context;
    return keys * (double)model_backend(bench->model)->page_bytes / bench->layout.layers_per_page /
           SLUICE_PAGE_TOKENS;
}

/* What a step is expected to read if its rows choose their experts evenly and independently. */
static double expert_bytes_read(const struct bench *bench, uint32_t rows)
{
    const struct expert_shape *experts = &bench->shape->experts;
    if (experts->count == 0) return 0;
    return bench->expert_bytes * (1 - pow(1 - (double)experts->per_token / experts->count, rows));
}

static void run_case(struct bench *bench, const struct bench_case *job)
{
    double seconds = median_round_s(bench, job);
    if (job->is_prefill) {
        printf("%-20s %9.3f ms        %9.0f tokens/s\n", job->name, seconds * 1e3,
               (double)job->batch * job->context / seconds);
        return;
    }
    double step_s = seconds / DECODE_STEPS;
    double bytes = bench->weight_bytes + expert_bytes_read(bench, job->batch) +
                   job->batch * cache_bytes_read(bench, job->context + DECODE_STEPS / 2);
    printf("%-20s %9.3f ms a step %9.1f tokens/s %5.1f%% of the memory limit\n", job->name,
           step_s * 1e3, job->batch / step_s, 100 * bytes / bench->bytes_per_s / step_s);
}

static bool parse_case(const char *text, struct bench_case *job, struct error *error)
{
    *job = (struct bench_case){
        .name = text,
        .is_prefill = strncmp(text, "prefill:", strlen("prefill:")) == 0,
        .draws = strncmp(text, "sample:", strlen("sample:")) == 0,
    };
    if (!job->is_prefill && !job->draws && strncmp(text, "decode:", strlen("decode:")) != 0)
        return FAIL(error, "'%s' is not decode, sample or prefill:BATCH:CONTEXT", text);
    char *end = NULL;
    unsigned long batch = strtoul(strchr(text, ':') + 1, &end, 10);
    unsigned long context = *end == ':' ? strtoul(end + 1, &end, 10) : 0;
    if (*end || batch < 1 || batch > MOST_SLOTS || context < 1 || context > MOST_CONTEXT)
        return FAIL(error, "'%s' needs a batch of 1 to %d and a context of 1 to %d", text,
                    MOST_SLOTS, MOST_CONTEXT);
    job->batch = (uint32_t)batch;
    job->context = (uint32_t)context;
    return true;
}

static void find_limits(struct bench *bench, const struct bench_case *jobs, int count,
                        struct backend_limits *limits)
{
    *limits = (struct backend_limits){.max_rows = MOST_ROWS};
    for (const struct bench_case *job = jobs; job < jobs + count; job++) {
        uint32_t tokens = job->context + DECODE_STEPS;
        limits->max_sequences = MAX(limits->max_sequences, job->batch);
        limits->max_context = MAX(limits->max_context, tokens);
        for (struct slot *slot = bench->slots; slot < bench->slots + job->batch; slot++)
            slot->most_tokens = MAX(slot->most_tokens, tokens);
    }
}

/* Gives each slot the pages of its longest case, and returns their number. */
static uint32_t share_pages(struct bench *bench, uint32_t slot_count)
{
    const struct kv_layout *layout = &bench->layout;
    uint32_t pages = 0;
    for (struct slot *slot = bench->slots; slot < bench->slots + slot_count; slot++) {
        uint32_t entries = kv_pages_for(slot->most_tokens);
        slot->first_page = pages;
        slot->ring_pages = MIN(entries, kv_window_span(layout) + kv_pages_for(MOST_ROWS));
        pages += entries * layout->full_table_count + slot->ring_pages * kv_window_tables(layout);
    }
    return pages;
}

static void load(struct bench *bench, struct sluice_device *device, const char *folder,
                 const struct backend_limits *limits)
{
    struct error error;
    struct checkpoint checkpoint;
    double start = now_s();
    require(checkpoint_open(&checkpoint, folder, true, &error), &error);
    if (bench->as_int8) require(checkpoint_quantize(&checkpoint, device, &error), &error);
    bench->model = model_load(&checkpoint, device, limits, &error);
    require(bench->model, &error);
    bench->shape = model_shape(bench->model);
    bench->layout = kv_layout_of(bench->shape);
    CHECK(bench->layout.table_count > 0);
    bench->page_updates = calloc(bench->layout.table_count, MOST_ROWS * sizeof(struct page_update));
    CHECK(bench->page_updates);
    require(model_create_pool(bench->model, share_pages(bench, limits->max_sequences), &error),
            &error);
    printf("%s on %s: loaded in %.2f s\n", folder, device->description, now_s() - start);

    /* A step reads only a few rows of an embedding table that is not also the head. */
    const struct model_config *config = &checkpoint.config;
    double unread =
        config->tied_head ? 0 : (double)bench->shape->vocab_size * bench->shape->hidden_size;
    bench->weight_bytes = (double)(checkpoint.sizes.bytes - checkpoint.sizes.expert_bytes) -
                          unread * (bench->as_int8 ? 1 : sizeof(uint16_t));
    bench->expert_bytes = (double)checkpoint.sizes.expert_bytes;
    checkpoint_close(&checkpoint);
}

int main(int argc, char **argv)
{
    enum { DEVICE = 1, FOLDER, GB_PER_S, FIRST_CASE };
    struct error error = {"usage: step_bench [--int8] DEVICE FOLDER GB_PER_S CASE..."};
    bool as_int8 = argc > 1 && strcmp(argv[1], "--int8") == 0;
    argv += as_int8;
    int count = argc - as_int8 - FIRST_CASE;
    require(count > 0 && strtod(argv[GB_PER_S], NULL) > 0, &error);
    struct bench *bench = calloc(1, sizeof *bench);
    struct bench_case *jobs = calloc(count, sizeof *jobs);
    CHECK(bench && jobs);
    bench->as_int8 = as_int8;
    bench->bytes_per_s = strtod(argv[GB_PER_S], NULL) * 1e9;
    for (int i = 0; i < count; i++)
        require(parse_case(argv[FIRST_CASE + i], &jobs[i], &error), &error);

    struct sluice_device *device = device_open(argv[DEVICE], 0, &error);
    require(device, &error);
    struct backend_limits limits;
    find_limits(bench, jobs, count, &limits);
    load(bench, device, argv[FOLDER], &limits);
    start_step(bench);
    for (int i = 0; i < count; i++)
        run_case(bench, &jobs[i]);

    model_free(bench->model);
    sluice_device_close(device);
    free(bench->page_updates);
    free(jobs);
    free(bench);
    return 0;
}
