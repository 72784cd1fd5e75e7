#include "scheduler/sizing.h"

#include <inttypes.h>

enum {
    HOST_SEQUENCES = 64,
    HOST_ROWS = 512,
    GPU_SEQUENCES = 256,
    GPU_ROWS = 8192,
    MOST_PAGES = UINT32_MAX / SLUICE_PAGE_TOKENS, /* a position in the pool has 32 bits */
    GPU_DRIVER_BYTES = 256 << 20,                 /* left free for graphs and kernels' code */
};

#define HOST_CACHE_SHARE 0.5 /* of what the weights leave; the rest is for requests and others */
#define HOST_PREFIX_BYTES (UINT64_C(4) << 30) /* worth having, though the load needs less */
#define DEFAULT_GPU_UTILIZATION 0.9

static double mebibytes(uint64_t bytes)
{
    return (double)bytes / (1 << 20);
}

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static bool choose_batch(const struct engine_options *options, bool is_host,
                         struct scheduler_limits *limits, struct error *error)
{
    uint32_t sequences = options->max_num_seqs, rows = options->max_num_batched_tokens;
    if (sequences > ENGINE_MOST_SEQUENCES)
        return FAIL(error, "--max-num-seqs may be at most %d", ENGINE_MOST_SEQUENCES);
    if (rows > ENGINE_MOST_BATCHED_TOKENS)
        return FAIL(error, "--max-num-batched-tokens may be at most %d",
                    ENGINE_MOST_BATCHED_TOKENS);
    /* Twice the sequences, so that prompts still get a share when all the others decode. */
    if (!rows) rows = MAX(is_host ? HOST_ROWS : GPU_ROWS, 2 * sequences);
    if (!sequences) sequences = MIN(is_host ? HOST_SEQUENCES : GPU_SEQUENCES, rows);
    if (rows < sequences)
        return FAIL(error, "--max-num-batched-tokens %u is less than --max-num-seqs %u", rows,
                    sequences);
    limits->max_sequences = sequences;
    limits->max_rows = rows;
    return true;
}

static uint64_t default_cache_bytes(const struct engine_options *options,
                                    const struct sizing_facts *facts)
{
    uint64_t left = facts->memory.free_bytes - facts->model_bytes;
    if (facts->is_host) return (uint64_t)((double)left * HOST_CACHE_SHARE);
    double utilization = options->gpu_memory_utilization > 0 ? options->gpu_memory_utilization
                                                             : DEFAULT_GPU_UTILIZATION;
    uint64_t allowed = (uint64_t)((double)facts->memory.total_bytes * utilization);
    return MIN(minus(allowed, facts->model_bytes), minus(left, GPU_DRIVER_BYTES));
}

static const char *cache_option(const struct engine_options *options, bool is_host)
{
    return is_host || options->kv_cache_memory_bytes ? "--kv-cache-memory-bytes"
                                                     : "--gpu-memory-utilization";
}

static bool choose_pages(const struct engine_options *options, const struct sizing_facts *facts,
                         struct scheduler_limits *limits, struct error *error)
{
    if (facts->model_bytes >= facts->memory.free_bytes)
        return FAIL(error, "the model needs %.0f MiB, but only %.0f MiB of %s are free",
                    mebibytes(facts->model_bytes), mebibytes(facts->memory.free_bytes),
                    facts->is_host ? "memory" : "GPU memory");
    uint64_t bytes = options->kv_cache_memory_bytes;
    uint64_t left = facts->memory.free_bytes - facts->model_bytes;
    if (bytes > left)
        return FAIL(error,
                    "--kv-cache-memory-bytes asks for %.0f MiB, but the model leaves %.0f MiB",
                    mebibytes(bytes), mebibytes(left));
    if (!bytes) bytes = default_cache_bytes(options, facts);
    limits->page_count = (uint32_t)MIN(bytes / facts->page_bytes, MOST_PAGES);
    if (limits->page_count < facts->layout.table_count)
        return FAIL(error,
                    "the KV cache gets %" PRIu64
                    " bytes, less than one page for each layer, %zu: raise %s",
                    bytes, facts->page_bytes * facts->layout.table_count,
                    cache_option(options, facts->is_host));
    return true;
}

static bool choose_context(const struct engine_options *options, const struct sizing_facts *facts,
                           struct scheduler_limits *limits, struct error *error)
{
    uint32_t given = options->max_model_len;
    uint32_t pool_tokens = kv_longest_context(&facts->layout, limits->page_count);
    if (given > facts->context_length)
        return FAIL(error, "--max-model-len %u is more than the model's context of %u tokens",
                    given, facts->context_length);
    if (given > pool_tokens)
        return FAIL(error,
                    "--max-model-len %u is more than the %u tokens that the KV cache holds: lower "
                    "it, or raise %s",
                    given, pool_tokens, cache_option(options, facts->is_host));
    limits->max_context = given ? given : MIN(facts->context_length, pool_tokens);
    return true;
}

/* A cache of prefixes comes to fill its pool. On a GPU nothing else wants that memory. */
static uint64_t most_default_pages(const struct sizing_facts *facts,
                                   const struct scheduler_limits *limits)
{
    uint64_t load = (uint64_t)limits->max_sequences * kv_pages_for(limits->max_context) *
                    limits->layout.table_count;
    if (!limits->caches_prefixes) return load;
    return facts->is_host ? MAX(load, HOST_PREFIX_BYTES / facts->page_bytes) : MOST_PAGES;
}

bool sizing_choose(const struct engine_options *options, const struct sizing_facts *facts,
                   struct scheduler_limits *limits, struct error *error)
{
    if (!choose_batch(options, facts->is_host, limits, error) ||
        !choose_pages(options, facts, limits, error) ||
        !choose_context(options, facts, limits, error))
        return false;
    limits->layout = facts->layout;
    limits->caches_prefixes = !options->no_prefix_caching;
    /* No step can use more rows than this. */
    limits->max_rows =
        (uint32_t)MIN(limits->max_rows, (uint64_t)limits->max_sequences * limits->max_context);
    if (!options->kv_cache_memory_bytes)
        limits->page_count = (uint32_t)MIN(limits->page_count, most_default_pages(facts, limits));
    return true;
}
