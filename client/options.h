/* The options of `sluice bench`. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/name_list.h"

/* Time to first token, time per output token, inter-token latency, end-to-end latency. */
enum metric { METRIC_TTFT, METRIC_TPOT, METRIC_ITL, METRIC_E2EL, METRIC_COUNT };
extern const char *const METRIC_NAMES[METRIC_COUNT];

struct number_list {
    double values[MAX_NAMES];
    uint32_t count;
};

/* Strings are borrowed from the arguments and the environment. */
struct bench_options {
    struct name_list base_urls, labels, headers;
    const char *host, *backend, *endpoint, *model, *served_model_name, *tokenizer;
    uint32_t port;
    struct buffer api_key;

    const char *dataset_name, *dataset_path, *random_prompt_format, *extra_body;
    uint32_t prompt_count; /* 0: it depends on the run */
    uint32_t input_length, output_length, prefix_length, vocabulary_size;
    uint32_t sharegpt_output_length, custom_output_length;
    double range_ratio, temperature, top_p; /* the last two are NaN unless given */
    uint64_t seed;
    bool ignore_eos;

    uint32_t warmup_count, max_concurrency;
    double request_rate, burstiness;
    uint64_t request_timeout_ms;
    struct name_list sweep;

    struct name_list shown_metrics, percentile_texts, goodput, metadata, saved_results;
    bool save_result, save_detailed, hides_progress, is_unused;
    const char *result_folder, *result_filename, *report_path;

    /* These are derived from the rest. */
    bool is_chat;
    struct number_list concurrencies; /* one run each; 0 is no limit */
    struct number_list percentiles;
    double limits_ms[METRIC_COUNT]; /* for goodput; infinite where there is none */
    json_t *body_fields; /* what every request has besides its model, prompt and length */
    struct buffer default_url;
    struct buffer secrets; /* for secrets_mask() */
};

/* Also overwrites the key in `arguments`. Call bench_options_free() whatever the result. */
MUST_USE bool bench_options_parse(struct bench_options *options, char **arguments,
                                  char *const *environment, struct error *error);
void bench_options_free(struct bench_options *options);

/* Splits "KEY<separator>VALUE"; false if there is no key or no separator. */
bool split_pair(struct text pair, char separator, struct text *key, struct text *value);

void bench_options_print_help(FILE *file);
