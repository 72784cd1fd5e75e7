#include "scheduler/sizing.h"

#include "tests/support/errors.h"

#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

static const struct sizing_facts host = {
    .is_host = true,
    .memory = {.total_bytes = 16 * GIB, .free_bytes = 10 * GIB},
    .model_bytes = 2 * GIB,
    .page_bytes = MIB,
    .layout = {32, 1, 1, 0},
    .context_length = 8192,
};
static const struct sizing_facts gpu = {
    .memory = {.total_bytes = 80 * GIB, .free_bytes = 79 * GIB},
    .model_bytes = 16 * GIB,
    .page_bytes = 4 * MIB,
    .layout = {32, 1, 1, 0},
    .context_length = 131072,
};

static struct scheduler_limits choose(struct sizing_facts facts, struct engine_options options)
{
    struct scheduler_limits limits;
    struct error error;
    if (!sizing_choose(&options, &facts, &limits, &error)) fail_msg("%s", error.message);
    return limits;
}

static void assert_refused(struct sizing_facts facts, struct engine_options options,
                           const char *cause)
{
    struct error error;
    assert_false(sizing_choose(&options, &facts, &(struct scheduler_limits){0}, &error));
    assert_error_names(&error, cause);
}

static void assert_limits(struct scheduler_limits limits, uint32_t sequences, uint32_t rows,
                          uint32_t context, size_t pages)
{
    assert_int_equal(limits.max_sequences, sequences);
    assert_int_equal(limits.max_rows, rows);
    assert_int_equal(limits.max_context, context);
    assert_int_equal(limits.page_count, pages);
    assert_true(limits.caches_prefixes);
}

static void defaults_suit_the_device(void **state)
{
    (void)state;
    assert_limits(choose(host, (struct engine_options){0}), 64, 512, 8192, 4 * GIB / MIB);
    assert_limits(choose(gpu, (struct engine_options){0}), 256, 8192, 131072,
                  (72 - 16) * GIB / (4 * MIB));
}

static void one_batch_option_moves_the_default_of_the_other(void **state)
{
    (void)state;
    assert_int_equal(choose(host, (struct engine_options){.max_num_seqs = 1000}).max_rows, 2000);
    assert_int_equal(
        choose(host, (struct engine_options){.max_num_batched_tokens = 7}).max_sequences, 7);
    assert_refused(host, (struct engine_options){.max_num_seqs = 8, .max_num_batched_tokens = 7},
                   "--max-num-batched-tokens 7 is less than --max-num-seqs 8");
    assert_refused(host, (struct engine_options){.max_num_seqs = UINT32_MAX}, "--max-num-seqs");
    assert_refused(host, (struct engine_options){.max_num_batched_tokens = UINT32_MAX},
                   "--max-num-batched-tokens");
}

static void the_default_context_shrinks_to_the_pool_and_a_given_one_must_fit(void **state)
{
    (void)state;
    struct engine_options options = {.kv_cache_memory_bytes = 10 * MIB + 1};
    assert_int_equal(choose(host, options).max_context, 320);
    options.max_model_len = 320;
    assert_int_equal(choose(host, options).max_context, 320);
    options.max_model_len = 321;
    assert_refused(host, options, "--max-model-len 321 is more than the 320 tokens");
    assert_refused(host, (struct engine_options){.max_model_len = 8193}, "the model's context");
}

static void window_layers_let_the_pool_hold_a_longer_context(void **state)
{
    (void)state;
    struct sizing_facts facts = host;
    struct engine_options options = {.kv_cache_memory_bytes = 105 * MIB};
    facts.layout = (struct kv_layout){12, 2, 1, 128};
    assert_int_equal(choose(facts, options).max_context, 100 * SLUICE_PAGE_TOKENS);
    facts.layout = (struct kv_layout){4, 7, 1, 512};
    assert_int_equal(choose(facts, options).max_context, 15 * SLUICE_PAGE_TOKENS);
    facts.layout = (struct kv_layout){32, 1, 0, 1024};
    assert_int_equal(choose(facts, options).max_context, facts.context_length);
}

static void the_default_pool_exceeds_the_load_only_to_cache_prefixes(void **state)
{
    (void)state;
    struct engine_options options = {.max_num_seqs = 3, .max_model_len = 33};
    struct sizing_facts large = host;
    large.memory.free_bytes = 100 * GIB;
    assert_int_equal(choose(large, options).page_count, 4 * GIB / MIB);
    assert_int_equal(choose(gpu, options).page_count, (72 - 16) * GIB / (4 * MIB));
    options.no_prefix_caching = true;
    assert_int_equal(choose(host, options).page_count, 6);
}

static void a_gpu_pool_stays_within_its_share_and_what_is_free(void **state)
{
    (void)state;
    assert_int_equal(choose(gpu, (struct engine_options){.gpu_memory_utilization = 0.5}).page_count,
                     (40 - 16) * GIB / gpu.page_bytes);
    assert_refused(gpu, (struct engine_options){.gpu_memory_utilization = 0.1},
                   "raise --gpu-memory-utilization");
    struct sizing_facts shared = gpu;
    shared.memory.free_bytes = 20 * GIB;
    assert_in_range(choose(shared, (struct engine_options){0}).page_count * gpu.page_bytes, 3 * GIB,
                    4 * GIB - 1);
}

static void what_cannot_fit_is_refused(void **state)
{
    (void)state;
    struct sizing_facts large = host;
    large.model_bytes = 11 * GIB;
    assert_refused(large, (struct engine_options){0}, "needs 11264 MiB, but only 10240 MiB");
    assert_refused(host, (struct engine_options){.kv_cache_memory_bytes = 9 * GIB},
                   "--kv-cache-memory-bytes asks for 9216 MiB");
    assert_refused(host, (struct engine_options){.kv_cache_memory_bytes = 1}, "less than one page");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_suit_the_device),
        cmocka_unit_test(one_batch_option_moves_the_default_of_the_other),
        cmocka_unit_test(the_default_context_shrinks_to_the_pool_and_a_given_one_must_fit),
        cmocka_unit_test(window_layers_let_the_pool_hold_a_longer_context),
        cmocka_unit_test(the_default_pool_exceeds_the_load_only_to_cache_prefixes),
        cmocka_unit_test(a_gpu_pool_stays_within_its_share_and_what_is_free),
        cmocka_unit_test(what_cannot_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
