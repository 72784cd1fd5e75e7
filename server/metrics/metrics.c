#include "server/metrics/metrics.h"

#include <inttypes.h>
#include <math.h>

#include "sluice/attention.h"

static const struct histogram FIRST_TOKEN_BOUNDS = {
    .bounds = {.001, .005, .01, .02, .04, .06, .08, .1, .25, .5,  .75,
               1,    2.5,  5,   7.5, 10,  20,  40,  80, 160, 640, 2560}};
static const struct histogram TOKEN_GAP_BOUNDS = {
    .bounds = {.01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}};
static const struct histogram LATENCY_BOUNDS = {.bounds = {.3, .5,  .8,  1,   1.5, 2,    2.5,
                                                           5,  10,  15,  20,  30,  40,   50,
                                                           60, 120, 240, 480, 960, 1920, 7680}};
static const struct histogram CHOICE_BOUNDS = {.bounds = {1, 2, 5, 10, 20}};
static const struct histogram STEP_SIZE_BOUNDS = {
    .bounds = {1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}};

static const struct {
    const char *name, *help;
    const struct histogram *empty; /* NULL for a count of tokens, whose bounds follow the context */
} HISTOGRAMS[HISTOGRAM_COUNT] = {
    [HISTOGRAM_FIRST_TOKEN] = {"vllm:time_to_first_token_seconds",
                               "From arrival to the first token.", &FIRST_TOKEN_BOUNDS},
    [HISTOGRAM_BETWEEN_TOKENS] = {"vllm:inter_token_latency_seconds", "From one token to the next.",
                                  &TOKEN_GAP_BOUNDS},
    [HISTOGRAM_TIME_PER_TOKEN] = {"vllm:request_time_per_output_token_seconds",
                                  "A request's mean time between tokens.", &TOKEN_GAP_BOUNDS},
    [HISTOGRAM_END_TO_END] = {"vllm:e2e_request_latency_seconds", "From arrival to the end.",
                              &LATENCY_BOUNDS},
    [HISTOGRAM_QUEUE] = {"vllm:request_queue_time_seconds", "From being queued to the first step.",
                         &LATENCY_BOUNDS},
    [HISTOGRAM_INFERENCE] = {"vllm:request_inference_time_seconds",
                             "From the first step to the last token.", &LATENCY_BOUNDS},
    [HISTOGRAM_PREFILL] = {"vllm:request_prefill_time_seconds",
                           "From the first step to the first token.", &LATENCY_BOUNDS},
    [HISTOGRAM_DECODE] = {"vllm:request_decode_time_seconds", "From the first token to the last.",
                          &LATENCY_BOUNDS},
    [HISTOGRAM_PROMPT_TOKENS] = {"vllm:request_prompt_tokens", "Tokens in a prompt.", NULL},
    [HISTOGRAM_REPLY_TOKENS] = {"vllm:request_generation_tokens", "Tokens in a reply.", NULL},
    [HISTOGRAM_MAX_TOKENS] = {"vllm:request_params_max_tokens", "A request's max_tokens.", NULL},
    [HISTOGRAM_LONGEST_CHOICE] = {"vllm:request_max_num_generation_tokens",
                                  "Tokens in the longest reply to a prompt.", NULL},
    [HISTOGRAM_CHOICES] = {"vllm:request_params_n", "Choices for a prompt.", &CHOICE_BOUNDS},
};

static const char *const OUTCOME_NAMES[OUTCOME_COUNT] = {"stop", "length", "abort", "error"};

/* 1, 2, 5, 10, 20 and so on. */
static struct histogram token_histogram(uint32_t most_tokens)
{
    struct histogram histogram = {0};
    double bound = 1;
    for (size_t i = 0; i < MAX_BOUNDS && bound <= most_tokens; i++) {
        histogram.bounds[i] = bound;
        bound *= i % 3 == 1 ? 2.5 : 2;
    }
    return histogram;
}

void metrics_init(struct metrics *metrics, uint32_t max_model_len)
{
    *metrics = (struct metrics){0};
    for (size_t i = 0; i < HISTOGRAM_COUNT; i++)
        metrics->histograms[i] =
            HISTOGRAMS[i].empty ? *HISTOGRAMS[i].empty : token_histogram(max_model_len);
}

/* Counting */

static void observe(struct metrics *metrics, enum histogram_id id, double value)
{
    histogram_observe(&metrics->histograms[id], value);
}

static double seconds_between(uint64_t start_ns, uint64_t end_ns)
{
    return (double)(end_ns - MIN(start_ns, end_ns)) / 1e9;
}

void metrics_open_choices(struct metrics *metrics, uint32_t count)
{
    metrics->open_choice_count += count;
}

void metrics_count_token(struct metrics *metrics, struct choice_record *record, uint64_t now_ns)
{
    if (record->reply_tokens++ == 0) {
        record->first_token_ns = now_ns;
        metrics->prompt_tokens += record->prompt_tokens;
        observe(metrics, HISTOGRAM_FIRST_TOKEN, seconds_between(record->arrival_ns, now_ns));
    } else {
        observe(metrics, HISTOGRAM_BETWEEN_TOKENS, seconds_between(record->last_token_ns, now_ns));
    }
    record->last_token_ns = now_ns;
    metrics->reply_tokens++;
}

static void observe_phases(struct metrics *metrics, const struct choice_record *record,
                           uint64_t first_step_ns)
{
    double decode_s = seconds_between(record->first_token_ns, record->last_token_ns);
    observe(metrics, HISTOGRAM_INFERENCE, seconds_between(first_step_ns, record->last_token_ns));
    observe(metrics, HISTOGRAM_PREFILL, seconds_between(first_step_ns, record->first_token_ns));
    observe(metrics, HISTOGRAM_DECODE, decode_s);
    if (record->reply_tokens > 1)
        observe(metrics, HISTOGRAM_TIME_PER_TOKEN, decode_s / (record->reply_tokens - 1));
}

void metrics_finish_choice(struct metrics *metrics, const struct choice_record *record,
                           enum finish_reason finish, uint64_t first_step_ns, uint64_t now_ns)
{
    metrics_close_choices(metrics, 1, finish == FINISH_STOP ? OUTCOME_STOP : OUTCOME_LENGTH);
    observe(metrics, HISTOGRAM_END_TO_END, seconds_between(record->arrival_ns, now_ns));
    observe(metrics, HISTOGRAM_PROMPT_TOKENS, record->prompt_tokens);
    observe(metrics, HISTOGRAM_REPLY_TOKENS, record->reply_tokens);
    observe(metrics, HISTOGRAM_MAX_TOKENS, record->max_tokens);
    if (first_step_ns == 0) return;
    observe(metrics, HISTOGRAM_QUEUE, seconds_between(record->queued_ns, first_step_ns));
    if (record->reply_tokens > 0)
        observe_phases(metrics, record, first_step_ns);
    else
        metrics->prompt_tokens += record->prompt_tokens; /* it was only scored */
}

void metrics_close_choices(struct metrics *metrics, uint32_t count, enum outcome outcome)
{
    metrics->open_choice_count -= count;
    metrics->outcomes[outcome] += count;
}

void metrics_finish_prompt(struct metrics *metrics, uint32_t choice_count,
                           uint32_t most_reply_tokens)
{
    observe(metrics, HISTOGRAM_CHOICES, choice_count);
    observe(metrics, HISTOGRAM_LONGEST_CHOICE, most_reply_tokens);
}

/* Writing */

/* Waiting is counted here and not in the engine, so that it shows arrivals during a long step, and
 * the choices that the engine has not been given yet. */
static void write_load(const struct exposition *page, const struct metrics *metrics,
                       const struct engine_stats *stats)
{
    uint64_t running = MIN(stats->running_count, metrics->open_choice_count);
    prometheus_gauge(page, "vllm:num_requests_running", "Requests that hold a slot.",
                     (double)running);
    prometheus_gauge(page, "vllm:num_requests_waiting", "Requests that wait for a slot.",
                     (double)(metrics->open_choice_count - running));
    prometheus_gauge(page, "vllm:kv_cache_usage_perc",
                     "The share of the KV cache that requests hold, from 0 to 1.",
                     stats->cache_usage);
}

static void write_counters(const struct exposition *page, const struct metrics *metrics,
                           const struct engine_stats *stats)
{
    prometheus_counter(page, "vllm:prompt_tokens_total", "Tokens in prompts that were read.",
                       metrics->prompt_tokens);
    prometheus_counter(page, "vllm:generation_tokens_total", "Tokens generated.",
                       metrics->reply_tokens);
    prometheus_counter(page, "vllm:prefix_cache_queries_total",
                       "Prompt tokens looked up in the cache.", stats->queried_tokens);
    prometheus_counter(page, "vllm:prefix_cache_hits_total", "Prompt tokens found in the cache.",
                       stats->cached_tokens);
    prometheus_counter(page, "vllm:prompt_tokens_cached_total",
                       "Prompt tokens that were not computed.", stats->cached_tokens);
    prometheus_counter(page, "vllm:num_preemptions_total", "Times that a request lost its pages.",
                       stats->preemption_count);
    const char *name = "vllm:request_success_total";
    prometheus_describe(page, name, "counter", "Requests that have ended.");
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        buffer_printf(page->out, "%s{%s,finished_reason=\"%s\"} %" PRIu64 "\n", name, page->labels,
                      OUTCOME_NAMES[i], metrics->outcomes[i]);
}

static void write_step_sizes(const struct exposition *page, const struct engine_stats *stats)
{
    struct histogram sizes = STEP_SIZE_BOUNDS;
    for (int i = 0; i < STEP_SIZE_CLASSES; i++)
        *histogram_bucket(&sizes, ldexp(1, i)) += stats->steps_by_size[i];
    sizes.sum = (double)stats->row_count;
    prometheus_histogram(page, "vllm:iteration_tokens_total", "Tokens in a step.", &sizes);
}

static void write_cache_config(const struct exposition *page, const struct engine_info *info)
{
    const char *name = "vllm:cache_config_info";
    prometheus_describe(page, name, "gauge", "The KV cache's size in tokens, as two factors.");
    buffer_printf(page->out,
                  "%s{engine=\"0\",block_size=\"%d\",num_gpu_blocks=\"%" PRIu64 "\"} 1\n", name,
                  SLUICE_PAGE_TOKENS, info->cache_tokens / SLUICE_PAGE_TOKENS);
}

void metrics_write(const struct metrics *metrics, struct engine *engine, struct text model_name,
                   struct buffer *out)
{
    struct buffer labels = {0};
    prometheus_write_label(&labels, "model_name", model_name);
    buffer_printf(&labels, ",engine=\"0\"");
    out->failed |= labels.failed;
    struct exposition page = {out, labels.failed ? "" : labels.data};
    struct engine_stats stats = engine_stats(engine);
    write_load(&page, metrics, &stats);
    write_cache_config(&page, engine_info(engine));
    write_counters(&page, metrics, &stats);
    write_step_sizes(&page, &stats);
    for (size_t i = 0; i < HISTOGRAM_COUNT; i++)
        prometheus_histogram(&page, HISTOGRAMS[i].name, HISTOGRAMS[i].help,
                             &metrics->histograms[i]);
    buffer_free(&labels);
}
