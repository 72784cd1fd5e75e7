#include "client/options.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <sys/random.h>

#include "client/option_table.h"
#include "client/secrets.h"
#include "client/target.h"

const char *const METRIC_NAMES[METRIC_COUNT] = {"ttft", "tpot", "itl", "e2el"};

static const char CHAT_PATH[] = "/chat/completions";

static bool set_key(void *member, const char *key, struct error *error)
{
    struct buffer *kept = member;
    if (kept->length > 0) return FAIL(error, "takes one key");
    for (const char *letter = key; *letter; letter++)
        if (!isgraph((unsigned char)*letter))
            return FAIL(error, "a key must be visible ASCII, with no spaces");
    buffer_printf(kept, "%s", key);
    return !kept->failed || FAIL_NO_MEMORY(error);
}

static const struct command BENCH = {
    .name = "bench",
    .specs = BENCH_OPTION_SPECS,
    .variable_prefix = "SLUICE_BENCH_",
    .key_variable = "OPENAI_API_KEY",
    .add_key = set_key,
};

bool split_pair(struct text pair, char separator, struct text *key, struct text *value)
{
    const char *middle = memchr(pair.data, separator, pair.length);
    if (!middle || middle == pair.data) return false;
    *key = (struct text){pair.data, (size_t)(middle - pair.data)};
    *value = (struct text){middle + 1, pair.length - key->length - 1};
    return true;
}

/* NaN unless all of `text`, which is part of a C string, is a number. */
static double number_of(struct text text)
{
    char *end;
    double number = strtod(text.data, &end);
    return text.length > 0 && end == text.data + text.length ? number : NAN;
}

static enum metric find_metric(struct text name)
{
    enum metric metric = 0;
    while (metric < METRIC_COUNT && !text_equal(name, text_of(METRIC_NAMES[metric])))
        metric++;
    return metric;
}

static bool refuse_item(const char *option, struct text item, const char *wanted,
                        struct error *error)
{
    return FAIL(error, "--%s: '%.*s' is not %s", option, (int)item.length, item.data, wanted);
}

static bool check_labels(const struct bench_options *options, struct error *error)
{
    const struct name_list *labels = &options->labels;
    if (labels->count > 0 && labels->count != options->base_urls.count)
        return FAIL(error, "give one --label for each server");
    for (uint32_t i = 0; i < labels->count; i++)
        for (uint32_t earlier = 0; earlier < i; earlier++)
            if (text_equal(labels->names[earlier], labels->names[i]))
                return refuse_item("label", labels->names[i], "unique", error);
    return true;
}

static bool derive_secrets(struct bench_options *options, struct error *error)
{
    secrets_add(&options->secrets, buffer_text(&options->api_key));
    for (uint32_t i = 0; i < options->headers.count; i++) {
        struct text name, value;
        if (split_pair(options->headers.names[i], '=', &name, &value))
            secrets_add(&options->secrets, value);
    }
    return !options->secrets.failed || FAIL_NO_MEMORY(error);
}

static bool derive_servers(struct bench_options *options, struct error *error)
{
    if (options->base_urls.count == 0) {
        bool is_ipv6 = strchr(options->host, ':') && options->host[0] != '[';
        buffer_printf(&options->default_url, is_ipv6 ? "http://[%s]:%u" : "http://%s:%u",
                      options->host, options->port);
        if (options->default_url.failed) return FAIL_NO_MEMORY(error);
        options->base_urls.names[options->base_urls.count++] = buffer_text(&options->default_url);
    }

    bool is_chat_path = options->endpoint && strstr(options->endpoint, CHAT_PATH);
    if (!options->backend) options->backend = is_chat_path ? "openai-chat" : "openai";
    options->is_chat = strcmp(options->backend, "openai-chat") == 0;
    if (is_chat_path && !options->is_chat)
        return FAIL(error, "--endpoint %s needs --backend openai-chat", options->endpoint);
    if (!options->endpoint)
        options->endpoint = options->is_chat ? "/v1/chat/completions" : "/v1/completions";
    for (uint32_t i = 0; i < options->base_urls.count; i++)
        if (!target_check(options->base_urls.names[i], options, error)) return false;
    return true;
}

static bool check_prompt_source(const struct bench_options *options, struct error *error)
{
    const char *name = options->dataset_name;
    if (name && (strcmp(name, "random") == 0) != !options->dataset_path)
        return FAIL(error, "--dataset-name %s %s --dataset-path", name,
                    options->dataset_path ? "takes no" : "needs");
    if (options->is_chat && strcmp(options->random_prompt_format, "ids") == 0)
        return FAIL(error, "a chat request cannot hold token ids");
    return true;
}

static bool derive_body_fields(struct bench_options *options, struct error *error)
{
    json_t *fields =
        json_pack("{sb s{sb}}", "stream", true, "stream_options", "include_usage", true);
    options->body_fields = fields;
    bool ok = fields != NULL;
    if (options->ignore_eos) ok &= json_object_set_new(fields, "ignore_eos", json_true()) == 0;
    if (!isnan(options->temperature))
        ok &= json_object_set_new(fields, "temperature", json_real(options->temperature)) == 0;
    if (!isnan(options->top_p))
        ok &= json_object_set_new(fields, "top_p", json_real(options->top_p)) == 0;
    if (!ok) return FAIL_NO_MEMORY(error);
    if (!options->extra_body) return true;

    json_error_t fault;
    json_t *extra = json_loads(options->extra_body, JSON_ALLOW_NUL, &fault);
    if (!extra) return FAIL(error, "--extra-body: not valid JSON: %s", fault.text);
    if (json_object_update_new(fields, extra) != 0)
        return FAIL(error, "--extra-body: not a JSON object");
    return json_is_true(json_object_get(fields, "stream")) ||
           FAIL(error, "--extra-body: replies must be streamed to be timed");
}

static bool derive_concurrencies(struct bench_options *options, struct error *error)
{
    struct number_list *list = &options->concurrencies;
    if (options->sweep.count == 0)
        list->values[list->count++] = options->max_concurrency;
    else if (options->max_concurrency)
        return FAIL(error, "give either --sweep or --max-concurrency, not both");
    for (uint32_t i = 0; i < options->sweep.count; i++) {
        double clients = number_of(options->sweep.names[i]);
        if (!(clients >= 1 && clients <= MAX_CONCURRENCY && clients == floor(clients)))
            return refuse_item("sweep", options->sweep.names[i], "a number of clients", error);
        list->values[list->count++] = clients;
    }
    return true;
}

static bool derive_statistics(struct bench_options *options, struct error *error)
{
    for (uint32_t i = 0; i < options->shown_metrics.count; i++)
        if (find_metric(options->shown_metrics.names[i]) == METRIC_COUNT)
            return refuse_item("percentile-metrics", options->shown_metrics.names[i],
                               "ttft, tpot, itl or e2el", error);
    for (uint32_t i = 0; i < options->percentile_texts.count; i++) {
        struct text text = options->percentile_texts.names[i];
        double percentile = number_of(text);
        if (!(percentile >= 0 && percentile <= 100))
            return refuse_item("metric-percentiles", text, "from 0 to 100", error);
        options->percentiles.values[options->percentiles.count++] = percentile;
    }
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        options->limits_ms[metric] = INFINITY;
    for (uint32_t i = 0; i < options->goodput.count; i++) {
        struct text pair = options->goodput.names[i], name, limit;
        enum metric metric =
            split_pair(pair, ':', &name, &limit) ? find_metric(name) : METRIC_COUNT;
        if (metric == METRIC_COUNT || metric == METRIC_ITL || !(number_of(limit) >= 0))
            return refuse_item("goodput", pair, "ttft:MS, tpot:MS or e2el:MS", error);
        options->limits_ms[metric] = number_of(limit);
    }
    return true;
}

static bool derive_outputs(struct bench_options *options, struct error *error)
{
    options->save_result |=
        options->save_detailed || options->result_folder || options->result_filename;
    for (uint32_t i = 0; i < options->metadata.count; i++) {
        struct text key, value;
        if (!split_pair(options->metadata.names[i], '=', &key, &value))
            return refuse_item("metadata", options->metadata.names[i], "KEY=VALUE", error);
    }
    return options->saved_results.count == 0 || options->report_path ||
           FAIL(error, "--from-results needs --report");
}

/* The default of --ignore-eos depends on another option, so the arguments are read twice. */
static bool read_options(struct bench_options *options, char **arguments, char *const *environment,
                         struct error *error)
{
    struct bench_options unset = {.temperature = NAN, .top_p = NAN, .ignore_eos = true};
    *options = unset;
    uint32_t seed;
    if (getentropy(&seed, sizeof seed) != 0) return FAIL(error, "cannot get a random seed");
    options->seed = unset.seed = seed;
    if (!command_parse(&BENCH, options, arguments, environment, error)) return false;
    if (!options->dataset_path) return true;
    bench_options_free(options);
    *options = unset;
    options->ignore_eos = false;
    return command_parse(&BENCH, options, arguments, environment, error);
}

bool bench_options_parse(struct bench_options *options, char **arguments, char *const *environment,
                         struct error *error)
{
    if (*arguments && strcmp(*arguments, "serve") == 0) arguments++; /* as in `vllm bench serve` */
    if (!read_options(options, arguments, environment, error)) return false;
    command_hide_keys(&BENCH, arguments);
    return derive_servers(options, error) && check_labels(options, error) &&
           derive_secrets(options, error) && check_prompt_source(options, error) &&
           derive_body_fields(options, error) && derive_concurrencies(options, error) &&
           derive_statistics(options, error) && derive_outputs(options, error);
}

void bench_options_free(struct bench_options *options)
{
    buffer_free(&options->api_key);
    buffer_free(&options->default_url);
    buffer_free(&options->secrets);
    json_decref(options->body_fields);
}

void bench_options_print_help(FILE *file)
{
    fputs("Usage: sluice bench [OPTION]...\n\n"
          "Sends streamed requests to an OpenAI-compatible server, and reports throughput and\n"
          "latency. It exits with 1 if any request failed.\n\n",
          file);
    command_print_options(&BENCH, file);
    fputs("\nEach option is also read from a variable: SLUICE_BENCH_BASE_URL for --base-url.\n",
          file);
}
