#include "client/summary.h"

#include "client/json_values.h"
#include "client/result.h"

enum { TITLE_WIDTH = 40, FIGURE_WIDTH = 12, LABEL_WIDTH = 24, MAX_SHOWN_BYTES = 400 };

struct row {
    const char *title, *key;
    int decimals;
    bool is_rare; /* left out if it is zero or missing */
};

static const struct row ROWS[] = {
    {"Successful requests", "completed", 0, false},
    {"Failed requests", "failed", 0, false},
    {"Requests cut off by the signal", "unfinished", 0, true},
    {"Resent after a reused connection closed", "resent", 0, true},
    {"Without usage, so counted in chunks", "without_usage", 0, true},
    {"Shorter than asked, despite ignore_eos", "short_replies", 0, true},
    {"Benchmark duration (s)", "duration", 2, false},
    {"Total input tokens", "total_input_tokens", 0, false},
    {"Cached share of input tokens (%)", "cached_input_percent", 1, false},
    {"Total generated tokens", "total_output_tokens", 0, false},
    {"Request throughput (req/s)", "request_throughput", 2, false},
    {"Output token throughput (tok/s)", "output_throughput", 2, false},
    {"Peak output token throughput (tok/s)", "max_output_tokens_per_s", 0, false},
    {"Total token throughput (tok/s)", "total_token_throughput", 2, false},
    {"Peak concurrent requests", "max_concurrent_requests", 0, false},
    {"Longest pause in a stream (ms)", "max_itl_ms", 2, false},
};

static const struct row GOODPUT_ROW = {"Request goodput (req/s)", "request_goodput", 2, false};

static const char *const METRIC_TITLES[METRIC_COUNT] = {
    "First token (TTFT)", "Each later token (TPOT)", "Between chunks (ITL)", "Whole reply (E2EL)"};

/* For words that a server or a user chose. */
static void print_masked(struct text text, int width, FILE *file)
{
    char shown[MAX_SHOWN_BYTES];
    snprintf(shown, sizeof shown, "%.*s", (int)MIN(text.length, sizeof shown), text.data);
    text_mask_controls(shown);
    fprintf(file, "%-*s", width, shown);
}

static void print_figure(const json_t *result, const char *key, int decimals, FILE *file)
{
    double figure = number_in(result, key);
    if (isnan(figure))
        fprintf(file, " %*s", FIGURE_WIDTH, "-");
    else
        fprintf(file, " %*.*f", FIGURE_WIDTH, decimals, figure);
}

static void print_row(const json_t *result, const struct row *row, FILE *file)
{
    if (row->is_rare && !(number_in(result, row->key) > 0)) return;
    fprintf(file, "%-*s", TITLE_WIDTH, row->title);
    print_figure(result, row->key, row->decimals, file);
    fputc('\n', file);
}

static void print_heading(const json_t *result, FILE *file)
{
    print_masked(result_name(result), 0, file);
    fputs(", ", file);
    print_masked(field_text(result, "model_id"), 0, file);
    double clients = number_in(result, "max_concurrency"), rate = number_in(result, "request_rate");
    fprintf(file, ": %.0f requests", number_in(result, "num_prompts"));
    if (!isnan(clients)) fprintf(file, ", %.0f at a time", clients);
    if (!isnan(rate)) fprintf(file, ", %g a second", rate);
    fprintf(file, ", seed %.0f%s\n\n", number_in(result, "seed"),
            json_is_true(json_object_get(result, "interrupted")) ? " (interrupted)" : "");
}

static void print_times(const json_t *result, const struct bench_options *options, FILE *file)
{
    const struct number_list *percentiles = &options->percentiles;
    char key[MAX_KEY_BYTES];
    fprintf(file, "\n%-*s %*s %*s", LABEL_WIDTH, "Milliseconds", FIGURE_WIDTH, "mean", FIGURE_WIDTH,
            "median");
    for (uint32_t i = 0; i < percentiles->count; i++) {
        snprintf(key, sizeof key, "p%g", percentiles->values[i]);
        fprintf(file, " %*s", FIGURE_WIDTH, key);
    }
    fputc('\n', file);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!name_list_has(&options->shown_metrics, text_of(METRIC_NAMES[metric]))) continue;
        fprintf(file, "%-*s", LABEL_WIDTH, METRIC_TITLES[metric]);
        print_figure(result, result_key(key, "mean", metric), 2, file);
        print_figure(result, result_key(key, "median", metric), 2, file);
        for (uint32_t i = 0; i < percentiles->count; i++)
            print_figure(result, result_percentile_key(key, percentiles->values[i], metric), 2,
                         file);
        fputc('\n', file);
    }
}

static void print_failures(json_t *failures, FILE *file)
{
    if (json_object_size(failures) > 0) fputs("\nFailures\n", file);
    const char *cause;
    const json_t *entry;
    json_object_foreach(failures, cause, entry)
    {
        struct text example = field_text(entry, "example");
        fprintf(file, "%7.0f  %s%s", number_in(entry, "count"), cause, example.length ? ": " : "");
        print_masked(example, 0, file);
        fputc('\n', file);
    }
}

void summary_print(const json_t *result, const struct bench_options *options, FILE *file)
{
    print_heading(result, file);
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        print_row(result, &ROWS[i], file);
    if (options->goodput.count > 0) print_row(result, &GOODPUT_ROW, file);
    print_times(result, options, file);
    print_failures(json_object_get(result, "failures"), file);
    fputc('\n', file);
    fflush(file);
}

void summary_print_comparison(const json_t *results, FILE *file)
{
    static const struct row COLUMNS[] = {
        {"clients", "max_concurrency", 0, false},
        {"output tok/s", "output_throughput", 1, false},
        {"median TTFT", "median_ttft_ms", 1, false},
        {"median TPOT", "median_tpot_ms", 2, false},
        {"p99 E2EL", "p99_e2el_ms", 1, false},
        {"failed", "failed", 0, false},
    };
    fprintf(file, "%-*s", LABEL_WIDTH, "Server");
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        fprintf(file, " %*s", FIGURE_WIDTH, COLUMNS[i].title);
    fputc('\n', file);
    for (size_t run = 0; run < json_array_size(results); run++) {
        const json_t *result = json_array_get(results, run);
        print_masked(result_name(result), LABEL_WIDTH, file);
        for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
            print_figure(result, COLUMNS[i].key, COLUMNS[i].decimals, file);
        fputc('\n', file);
    }
}
