#include "server/options.h"
#include "tests/support/testing.h"

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})
#define NOTHING ((char *[]){NULL})

static struct options parsed(char *const *arguments, char *const *environment)
{
    struct options options;
    struct error error;
    if (!options_parse(&options, arguments, environment, &error)) fail_msg("%s", error.message);
    return options;
}

static void assert_refused(char *const *arguments, char *const *environment, const char *words)
{
    struct options options;
    struct error error;
    assert_false(options_parse(&options, arguments, environment, &error));
    if (!strstr(error.message, words)) fail_msg("'%s' lacks '%s'", error.message, words);
}

static void assert_names(const struct name_list *list, char *const *names)
{
    uint32_t count = 0;
    for (; names[count]; count++)
        assert_true(text_equal(list->names[count], text_of(names[count])));
    assert_int_equal(list->count, count);
}

static void defaults_are_safe(void **state)
{
    (void)state;
    struct options options = parsed(LIST("org/model"), NOTHING);
    assert_string_equal(options.host, "127.0.0.1");
    assert_int_equal(options.port, 8000);
    assert_int_equal(options.api.allowed_origins.count, 0);
    assert_names(&options.api.model_names, LIST("org/model"));
    assert_int_equal(options.http.max_head_bytes, 16 << 10);
    assert_int_equal(options.http.max_body_bytes, 32 << 20);
    assert_int_equal(options.http.head_timeout_ms, 10000);
    assert_int_equal(options.http.body_timeout_ms, 30000);
    assert_int_equal(options.http.idle_timeout_ms, 120000);
    assert_int_equal(options.http.stall_timeout_ms, 60000);
    assert_int_equal(options.shutdown_timeout_ms, 30000);
    assert_int_equal(options.engine.max_model_len, 0);
    assert_false(options.engine.dummy_weights);
}

static void a_switch_takes_no_argument_and_has_a_negative_form(void **state)
{
    (void)state;
    char *const *off = LIST("SLUICE_ENABLE_PREFIX_CACHING=false");
    assert_false(parsed(LIST("m"), NOTHING).engine.no_prefix_caching);
    assert_true(parsed(LIST("m"), off).engine.no_prefix_caching);
    assert_false(parsed(LIST("--enable-prefix-caching", "m"), off).engine.no_prefix_caching);
    assert_true(parsed(LIST("--no-enable-prefix-caching", "m"), NOTHING).engine.no_prefix_caching);
    assert_true(parsed(LIST("m", "--no_enable_prefix_caching"), NOTHING).engine.no_prefix_caching);
    assert_refused(LIST("m", "--enable-prefix-caching=maybe"), NOTHING, "not true or false");
    assert_refused(LIST("m", "--no-enable-prefix-caching=true"), NOTHING, "unknown option");
    assert_refused(LIST("m", "--no-port"), NOTHING, "unknown option");
}

static bool lets_in(char *const *arguments, char *const *environment, const char *key)
{
    struct options options = parsed(arguments, environment);
    return api_keys_accept(&options.api.keys, key);
}

static void keys_come_from_arguments_or_else_our_variable_or_else_that_of_vllm(void **state)
{
    (void)state;
    char *const *both = LIST("VLLM_API_KEY=theirs", "SLUICE_API_KEY=ours");
    assert_true(lets_in(LIST("m", "--api-key", "a", "--api_key=b"), both, "a"));
    assert_true(lets_in(LIST("m", "--api-key", "a", "--api_key=b"), both, "b"));
    assert_false(lets_in(LIST("m", "--api-key", "a"), both, "ours"));
    assert_true(lets_in(LIST("m"), both, "ours"));
    assert_false(lets_in(LIST("m"), both, "theirs"));
    assert_true(lets_in(LIST("m"), LIST("VLLM_API_KEY=a,b"), "a,b"));
    assert_refused(LIST("m", "--api-key", ""), NOTHING, "needs a value");
    assert_refused(LIST("m"), LIST("VLLM_API_KEY=a\n"), "VLLM_API_KEY: a key must be");
    assert_refused(LIST("m", "--api-key=a", "b"), NOTHING, "argument after the model");
}

static void hiding_keys_leaves_the_other_arguments(void **state)
{
    (void)state;
    char words[][16] = {"--api-key=a", "model", "--api_key", "b=", "c", "--host", "h"};
    const char *wanted[] = {"--api-key", "model", "--api_key", "", "", "--host", "h"};
    options_hide_keys(LIST(words[0], words[1], words[2], words[3], words[4], words[5], words[6]));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        assert_string_equal(words[i], wanted[i]);
}

static void vllm_spellings_are_understood(void **state)
{
    (void)state;
    struct options options =
        parsed(LIST("--model=m", "--max_num_seqs", "3", "--served-model-name", "a", "b",
                    "--load_format=dummy", "--allowed-origins", "[\"http://a\", \"http://b\"]",
                    "--gpu-memory-utilization", "0.5", "--kv-cache-memory-bytes", "8G"),
               NOTHING);
    assert_string_equal(options.model, "m");
    assert_int_equal(options.engine.max_num_seqs, 3);
    assert_names(&options.api.model_names, LIST("a", "b"));
    assert_names(&options.api.allowed_origins, LIST("http://a", "http://b"));
    assert_true(options.engine.dummy_weights);
    assert_close(options.engine.gpu_memory_utilization, 0.5, 0);
    assert_int_equal(options.engine.kv_cache_memory_bytes, 8ull << 30);
}

static void flags_of_vllm_that_change_nothing_are_accepted_and_listed_once(void **state)
{
    (void)state;
    struct options options =
        parsed(LIST("--trust_remote_code", "m", "-tp", "1", "--tensor-parallel-size=1", "-pp=1",
                    "--dtype", "bfloat16", "--no-enable-lora", "--block-size", "16", "--port", "1"),
               NOTHING);
    assert_string_equal(options.model, "m");
    assert_int_equal(options.port, 1);
    assert_names(&options.vllm_flags,
                 LIST("trust-remote-code", "tensor-parallel-size", "pipeline-parallel-size",
                      "dtype", "enable-lora", "block-size"));
}

static void flags_of_vllm_that_would_change_something_are_refused_with_the_reason(void **state)
{
    (void)state;
    assert_refused(
        LIST("m", "-tp", "2"), NOTHING,
        "--tensor-parallel-size: '2' is not supported, only 1: sluice runs a model on one");
    assert_refused(LIST("m", "-tp", "1", "-tp=16"), NOTHING, "'16' is not supported");
    assert_refused(LIST("m", "--kv-cache-dtype=fp8_e5m2"), NOTHING, "fp8_e4m3");
    assert_refused(LIST("m", "--tool-call-parser", "mistral"), NOTHING, "form of tool call");
    assert_refused(LIST("m", "--enable-lora"), NOTHING, "--enable-lora: not supported");
    assert_refused(LIST("m", "--ssl-keyfile", "false"), NOTHING, "TLS");
    assert_refused(LIST("m", "-sc", "{}"), NOTHING, "--speculative-config: not supported");
    assert_refused(LIST("m", "--hf-token"), NOTHING, "set HF_TOKEN");
    assert_refused(LIST("m", "--block-size"), NOTHING, "--block-size: needs a value");
    assert_refused(LIST("m", "--enforce-eager=maybe"), NOTHING, "not true or false");
}

static void lengths_take_suffixes_and_auto(void **state)
{
    (void)state;
    static const struct {
        char *text;
        uint32_t length;
    } CASES[] = {{"1k", 1000},    {"1K", 1024}, {"25.6k", 25600},
                 {"1M", 1 << 20}, {"auto", 0},  {"-1", 0}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_int_equal(
            parsed(LIST("m", "--max-model-len", CASES[i].text), NOTHING).engine.max_model_len,
            CASES[i].length);
}

static void arguments_beat_variables_which_beat_defaults(void **state)
{
    (void)state;
    struct options options =
        parsed(LIST("m", "--threads", "2"),
               LIST("SLUICE_THREADS=rubbish", "SLUICE_MODEL=other", "SLUICE_MAX_MODEL_LEN=2K",
                    "SLUICE_HOST=", "SLUICE_SERVED_MODEL_NAME=a,b", "SLUICE_PORT_80_TCP_PORT=80",
                    "SLUICE_PORT=tcp://10.0.0.1:80"));
    assert_string_equal(options.model, "m");
    assert_int_equal(options.engine.threads, 2);
    assert_int_equal(options.engine.max_model_len, 2048);
    assert_string_equal(options.host, "127.0.0.1");
    assert_int_equal(options.port, 8000);
    assert_names(&options.api.model_names, LIST("a", "b"));
    assert_string_equal(parsed(NOTHING, LIST("SLUICE_MODEL=other")).model, "other");
}

static void memory_limits_adapt_to_each_other(void **state)
{
    (void)state;
    assert_int_equal(parsed(LIST("m", "--max-body-bytes=1G"), NOTHING).http.max_buffered_bytes,
                     4ull << 30);
    struct options small = parsed(LIST("m", "--max-buffered-bytes=1M"), NOTHING);
    assert_int_equal(small.http.max_body_bytes, 1 << 20);
    assert_int_equal(small.api.limits.max_reply_bytes, 1 << 20);
}

static void a_mistake_is_named(void **state)
{
    (void)state;
    assert_refused(NOTHING, NOTHING, "name a model");
    assert_refused(LIST("m", "extra"), NOTHING, "'extra'");
    assert_refused(LIST("m", "--model", "n"), NOTHING, "not both");
    assert_refused(LIST("m", "--portal=secret"), NOTHING, "unknown option --portal (");
    assert_refused(LIST("m", "-tpx", "2"), NOTHING, "unknown option -tpx");
    assert_refused(LIST("m", "--host", "--port", "1"), NOTHING, "--host: needs a value");
    assert_refused(LIST("m", "--device", "cp"), NOTHING, "auto|cpu|cuda");
    assert_refused(LIST("m", "--gpu-memory-utilization", "90"), NOTHING, "to 1");
    assert_refused(LIST("m", "--idle-timeout", "2m"), NOTHING, "--idle-timeout");
    assert_refused(LIST("m"), LIST("SLUICE_THREADS=0"), "SLUICE_THREADS");
    char *bad_ports[] = {"65536", "-1", "auto", "1.5", "nan", "inf", "80x", "k", "1kk"};
    for (size_t i = 0; i < COUNT_OF(bad_ports); i++)
        assert_refused(LIST("m", "--port", bad_ports[i]), NOTHING, "--port");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_safe),
        cmocka_unit_test(a_switch_takes_no_argument_and_has_a_negative_form),
        cmocka_unit_test(keys_come_from_arguments_or_else_our_variable_or_else_that_of_vllm),
        cmocka_unit_test(hiding_keys_leaves_the_other_arguments),
        cmocka_unit_test(vllm_spellings_are_understood),
        cmocka_unit_test(flags_of_vllm_that_change_nothing_are_accepted_and_listed_once),
        cmocka_unit_test(flags_of_vllm_that_would_change_something_are_refused_with_the_reason),
        cmocka_unit_test(lengths_take_suffixes_and_auto),
        cmocka_unit_test(arguments_beat_variables_which_beat_defaults),
        cmocka_unit_test(memory_limits_adapt_to_each_other),
        cmocka_unit_test(a_mistake_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
