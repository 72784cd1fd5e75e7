#include "client/result.h"

#include <stdlib.h>
#include <time.h>

#include "client/json_values.h"

/* Of the requests that succeeded. */
struct totals {
    struct buffer samples_ms[METRIC_COUNT]; /* doubles */
    json_int_t completed, good, without_usage, short_replies;
    json_int_t input_tokens, output_tokens, cached_tokens;
    bool has_cached_tokens;
};

void result_spell_date(char date[DATE_BYTES])
{
    time_t now = time(NULL);
    struct tm local;
    strftime(date, DATE_BYTES, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
}

struct text result_name(const json_t *result)
{
    const json_t *label = json_object_get(result, "label");
    return json_text(json_is_string(label) ? label : json_object_get(result, "server"));
}

const char *result_key(char key[MAX_KEY_BYTES], const char *statistic, enum metric metric)
{
    snprintf(key, MAX_KEY_BYTES, "%s_%s_ms", statistic, METRIC_NAMES[metric]);
    return key;
}

const char *result_percentile_key(char key[MAX_KEY_BYTES], double percentile, enum metric metric)
{
    snprintf(key, MAX_KEY_BYTES, "p%g_%s_ms", percentile, METRIC_NAMES[metric]);
    return key;
}

/* Returns whether the sample is within its limit for goodput. */
static bool add_sample(struct totals *totals, enum metric metric, double nanoseconds,
                       const double *limits_ms)
{
    double milliseconds = nanoseconds / NS_PER_MS;
    buffer_append(&totals->samples_ms[metric], &milliseconds, sizeof milliseconds);
    return milliseconds <= limits_ms[metric];
}

static void add_attempt(struct totals *totals, const struct attempt *attempt,
                        const double *limits_ms)
{
    const struct transcript *reply = &attempt->transcript;
    const uint64_t *times_ns = transcript_times_ns(reply);
    double ttft_ns = (double)(times_ns[0] - attempt->start_ns);
    double latency_ns = (double)(reply->end_ns - attempt->start_ns);
    bool is_good = add_sample(totals, METRIC_TTFT, ttft_ns, limits_ms);
    is_good &= add_sample(totals, METRIC_E2EL, latency_ns, limits_ms);
    if (reply->output_tokens > 1)
        is_good &=
            add_sample(totals, METRIC_TPOT,
                       (latency_ns - ttft_ns) / (double)(reply->output_tokens - 1), limits_ms);
    for (size_t i = 1; i < transcript_chunk_count(reply); i++)
        add_sample(totals, METRIC_ITL, (double)(times_ns[i] - times_ns[i - 1]), limits_ms);
    totals->completed++;
    totals->good += is_good;
    totals->without_usage += !reply->has_usage;
    totals->short_replies += reply->output_tokens < attempt->promised_tokens;
    totals->input_tokens += (json_int_t)reply->input_tokens;
    totals->output_tokens += (json_int_t)reply->output_tokens;
    totals->cached_tokens += (json_int_t)reply->cached_tokens;
    totals->has_cached_tokens |= reply->has_cached_tokens;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Interpolates between ranks, as NumPy does. */
static double percentile_of(const double *sorted, size_t count, double percentile)
{
    if (count == 0) return NAN;
    double rank = percentile / 100 * (double)(count - 1);
    size_t below = (size_t)rank, above = MIN(below + 1, count - 1);
    return sorted[below] + (sorted[above] - sorted[below]) * (rank - (double)below);
}

static bool set_number(json_t *result, const char *key, double number)
{
    return json_object_set_new(result, key, number_or_null(number)) == 0;
}

static bool add_distribution(json_t *result, enum metric metric, struct buffer *samples,
                             const struct number_list *percentiles)
{
    double *values = (double *)samples->data;
    size_t count = samples->length / sizeof *values;
    if (count > 0) qsort(values, count, sizeof *values, compare_doubles);
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    double mean = count > 0 ? sum / (double)count : NAN;
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);

    char key[MAX_KEY_BYTES];
    bool ok = !samples->failed && set_number(result, result_key(key, "mean", metric), mean);
    ok &= set_number(result, result_key(key, "median", metric), percentile_of(values, count, 50));
    ok &= set_number(result, result_key(key, "std", metric),
                     count > 0 ? sqrt(squares / (double)count) : NAN);
    ok &= set_number(result, result_key(key, "max", metric), percentile_of(values, count, 100));
    for (uint32_t i = 0; i <= percentiles->count; i++) {
        double percentile = i < percentiles->count ? percentiles->values[i] : REPORTED_PERCENTILE;
        ok &= set_number(result, result_percentile_key(key, percentile, metric),
                         percentile_of(values, count, percentile));
    }
    return ok;
}

/* The most in one of the run's whole seconds. A reply's tokens are spread over its chunks. */
static double peak_tokens_per_s(const struct load_record *record)
{
    size_t second_count = (size_t)seconds_between(record->start_ns, record->end_ns) + 1;
    double *tokens = calloc(second_count, sizeof *tokens), peak = 0;
    if (!tokens) return NAN;
    for (uint32_t i = 0; i < record->sent_count; i++) {
        if (!attempt_has_succeeded(&record->attempts[i])) continue;
        const struct transcript *reply = &record->attempts[i].transcript;
        size_t chunk_count = transcript_chunk_count(reply);
        for (size_t chunk = 0; chunk < chunk_count; chunk++) {
            double time_s = seconds_between(record->start_ns, transcript_times_ns(reply)[chunk]);
            tokens[(size_t)time_s] += (double)reply->output_tokens / (double)chunk_count;
            peak = fmax(peak, tokens[(size_t)time_s]);
        }
    }
    free(tokens);
    return round(peak);
}

/* {CAUSE: {"count": N, "example": the server's words on the first}} */
static json_t *count_failures(const struct load_record *record)
{
    json_t *causes = json_object();
    for (uint32_t i = 0; i < record->sent_count; i++) {
        const struct transcript *reply = &record->attempts[i].transcript;
        if (!record->attempts[i].has_ended || !transcript_has_failed(reply)) continue;
        json_t *count = json_object_get(json_object_get(causes, reply->cause), "count");
        if (count) {
            json_integer_set(count, json_integer_value(count) + 1);
            continue;
        }
        json_t *entry =
            json_pack("{si so}", "count", 1, "example", string_of(buffer_text(&reply->detail)));
        if (json_object_set_new(causes, reply->cause, entry) == 0) continue;
        json_decref(causes);
        return NULL;
    }
    return causes;
}

static bool add_totals(json_t *result, const struct load_record *record,
                       const struct totals *totals, bool has_limits)
{
    double duration_s = seconds_between(record->start_ns, record->end_ns);
    double input = (double)totals->input_tokens, output = (double)totals->output_tokens;
    const struct member figures[] = {
        {"duration", json_real(duration_s)},
        {"completed", json_integer(totals->completed)},
        {"failed", json_integer(record->failed_count)},
        {"failures", count_failures(record)},
        {"interrupted", json_boolean(record->stop_signal)},
        {"unfinished", json_integer(record->sent_count - record->ended_count)},
        {"resent", json_integer(record->resent_count)},
        {"without_usage", json_integer(totals->without_usage)},
        {"short_replies", json_integer(totals->short_replies)},
        {"total_input_tokens", json_integer(totals->input_tokens)},
        {"total_output_tokens", json_integer(totals->output_tokens)},
        {"cached_input_percent", number_or_null(totals->has_cached_tokens && input > 0
                                                    ? 100 * (double)totals->cached_tokens / input
                                                    : NAN)},
        {"request_throughput", number_or_null((double)totals->completed / duration_s)},
        {"request_goodput", number_or_null(has_limits ? (double)totals->good / duration_s : NAN)},
        {"output_throughput", number_or_null(output / duration_s)},
        {"total_token_throughput", number_or_null((input + output) / duration_s)},
        {"max_output_tokens_per_s", number_or_null(peak_tokens_per_s(record))},
        {"max_concurrent_requests", json_integer(record->peak_concurrency)},
    };
    return add_members(result, figures, COUNT_OF(figures));
}

bool result_add_figures(json_t *result, const struct load_record *record,
                        const struct bench_options *options)
{
    struct totals totals = {0};
    for (uint32_t i = 0; i < record->sent_count; i++)
        if (attempt_has_succeeded(&record->attempts[i]))
            add_attempt(&totals, &record->attempts[i], options->limits_ms);
    bool ok = add_totals(result, record, &totals, options->goodput.count > 0);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        ok &= add_distribution(result, metric, &totals.samples_ms[metric], &options->percentiles);
        buffer_free(&totals.samples_ms[metric]);
    }
    return ok;
}
