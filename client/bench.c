#include "client/bench.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/random.h"
#include "client/dataset.h"
#include "client/json_values.h"
#include "client/model_name.h"
#include "client/result.h"
#include "client/result_files.h"
#include "client/summary.h"

enum { DEFAULT_PROMPTS = 1000, SWEEP_PROMPTS_PER_CLIENT = 10, EXIT_BY_SIGNAL = 128 };

struct contender {
    struct target target;
    json_t *model;     /* the name in requests */
    struct text label; /* may be empty */
};

struct session {
    const struct bench_options *options;
    struct contender contenders[MAX_NAMES];
    json_t *dataset, *results;
    struct result_files files;
    /* Each load on a server takes new prompts, and every server gets the same ones. */
    uint64_t load_count;
    size_t prompts_used;
    int stop_signal;
    bool has_failures;
};

/* Each stream takes a descriptor, and the usual soft limit is 1024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static bool open_contender(struct contender *contender, const struct bench_options *options,
                           uint32_t index, struct error *error)
{
    if (!target_open(&contender->target, options->base_urls.names[index], options, error))
        return false;
    contender->label = options->labels.names[index];
    const char *name = options->served_model_name ? options->served_model_name : options->model;
    contender->model =
        name ? string_of(text_of(name)) : model_name_fetch(&contender->target, error);
    return contender->model || (name && FAIL_NO_MEMORY(error));
}

static uint32_t count_prompts(const struct session *session, uint32_t clients)
{
    const struct bench_options *options = session->options;
    if (options->prompt_count > 0) return options->prompt_count;
    size_t count = options->sweep.count > 0 ? SWEEP_PROMPTS_PER_CLIENT * clients : DEFAULT_PROMPTS;
    return (uint32_t)(session->dataset ? MIN(count, json_array_size(session->dataset)) : count);
}

static void use_prompts(struct session *session, uint32_t count)
{
    size_t available = json_array_size(session->dataset);
    session->prompts_used += count;
    if (session->prompts_used > available)
        log_line("the file has only %zu prompts, so this run repeats some, which a server may have "
                 "cached",
                 available);
}

/* Call load_record_free() whatever the result. */
static bool send_load(struct session *session, const struct contender *contender, uint32_t clients,
                      bool is_warmup, struct load_record *record, struct error *error)
{
    const struct bench_options *options = session->options;
    struct workload_recipe recipe = {
        .options = options,
        .target = &contender->target,
        .model = contender->model,
        .dataset = is_warmup ? NULL : session->dataset, /* which must not reach the cache early */
        .first_prompt = session->prompts_used,
        .count = is_warmup ? options->warmup_count : count_prompts(session, clients),
        .key = random_bits(options->seed, session->load_count++),
    };
    if (recipe.dataset) use_prompts(session, recipe.count);
    const char *title = is_warmup ? "warming up" : "measuring";
    struct load_settings settings = {
        .target = &contender->target,
        .max_concurrency = clients,
        .is_paced = !is_warmup && isfinite(options->request_rate),
        .keeps_text = options->save_detailed,
        .secrets = buffer_text(&options->secrets),
        .timeout_ms = options->request_timeout_ms,
        .progress_title = options->hides_progress ? NULL : title,
    };
    *record = (struct load_record){0};
    struct workload workload;
    bool ok =
        workload_make(&workload, &recipe, error) && load_run(&workload, &settings, record, error);
    workload_free(&workload);
    session->stop_signal = record->stop_signal;
    return ok;
}

static bool warm_up(struct session *session, const struct contender *contender, uint32_t clients,
                    struct error *error)
{
    struct load_record record;
    bool ok = send_load(session, contender, clients, true, &record, error);
    if (ok && record.failed_count == session->options->warmup_count) {
        const struct transcript *first = &record.attempts[0].transcript;
        ok = FAIL(error, "%s: every warm-up request failed: %s%s%.*s",
                  contender->target.authority.data, first->cause, first->detail.length ? ": " : "",
                  (int)first->detail.length, buffer_text(&first->detail).data);
    } else if (ok && record.failed_count > 0) {
        log_line("%u warm-up requests failed", record.failed_count);
        session->has_failures = true;
    }
    load_record_free(&record);
    return ok;
}

/* vLLM spells an infinite setting as a string. */
static json_t *number_or_inf(double number)
{
    return isinf(number) ? json_string("inf") : json_real(number);
}

static bool add_settings(json_t *result, const struct session *session,
                         const struct contender *contender, uint32_t clients)
{
    const struct bench_options *options = session->options;
    char date[DATE_BYTES];
    result_spell_date(date);
    struct text model = options->model ? text_of(options->model) : json_text(contender->model);
    const struct member members[] = {
        {"date", json_string(date)},
        {"endpoint_type", json_string(options->backend)},
        {"backend", json_string(options->backend)},
        {"label", contender->label.length > 0 ? string_of(contender->label) : json_null()},
        {"server", string_of(buffer_text(&contender->target.authority))},
        {"model_id", string_of(model)},
        {"tokenizer_id", string_of(options->tokenizer ? text_of(options->tokenizer) : model)},
        {"num_prompts", json_integer(count_prompts(session, clients))},
        {"request_rate", number_or_inf(options->request_rate)},
        {"burstiness", number_or_inf(options->burstiness)},
        {"max_concurrency", clients > 0 ? json_integer(clients) : json_null()},
        {"seed", json_integer((json_int_t)options->seed)},
    };
    return add_members(result, members, COUNT_OF(members));
}

/* A key that the result has already is left alone. */
static bool add_metadata(json_t *result, const struct name_list *pairs)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < pairs->count; i++) {
        struct text key, value;
        if (split_pair(pairs->names[i], '=', &key, &value) &&
            !json_object_getn(result, key.data, key.length))
            ok = json_object_setn_new(result, key.data, key.length, string_of(value)) == 0;
    }
    return ok;
}

static bool measure(struct session *session, const struct contender *contender, uint32_t clients,
                    struct error *error)
{
    const struct bench_options *options = session->options;
    json_t *result = json_object();
    if (json_array_append_new(session->results, result) != 0 ||
        !add_settings(result, session, contender, clients))
        return FAIL_NO_MEMORY(error);
    struct load_record record;
    bool ok = send_load(session, contender, clients, false, &record, error);
    if (ok && !(result_add_figures(result, &record, options) &&
                (!options->save_detailed || result_add_details(result, &record)) &&
                add_metadata(result, &options->metadata)))
        ok = FAIL_NO_MEMORY(error);
    session->has_failures |= record.failed_count > 0;
    load_record_free(&record);
    if (!ok) return false;
    summary_print(result, options, stdout);
    bool is_list = options->base_urls.count > 1 || options->sweep.count > 0;
    return result_files_write(&session->files, session->results, is_list, error);
}

static bool sweep(struct session *session, const struct contender *contender, struct error *error)
{
    const struct bench_options *options = session->options;
    session->load_count = session->prompts_used = 0;
    for (uint32_t i = 0; i < options->concurrencies.count && !session->stop_signal; i++) {
        uint32_t clients = (uint32_t)options->concurrencies.values[i];
        if (options->warmup_count > 0 && !warm_up(session, contender, clients, error)) return false;
        if (!session->stop_signal && !measure(session, contender, clients, error)) return false;
    }
    return true;
}

static bool measure_all(struct session *session, struct error *error)
{
    const struct bench_options *options = session->options;
    if (options->dataset_path) {
        session->dataset = dataset_read(options, error);
        if (!session->dataset) return false;
        workload_shuffle(session->dataset, options->seed);
    }
    for (uint32_t i = 0; i < options->base_urls.count; i++)
        if (!open_contender(&session->contenders[i], options, i, error)) return false;
    for (uint32_t i = 0; i < options->base_urls.count; i++)
        if (!sweep(session, &session->contenders[i], error)) return false;
    if (json_array_size(session->results) > 1) summary_print_comparison(session->results, stdout);
    if (json_array_size(session->results) > 0 && options->save_result)
        log_line("saved %s", session->files.json_path);
    return true;
}

static bool redraw(struct session *session, struct error *error)
{
    const struct name_list *paths = &session->options->saved_results;
    for (uint32_t i = 0; i < paths->count; i++)
        if (!result_files_read(paths->names[i], session->results, error)) return false;
    summary_print_comparison(session->results, stdout);
    return result_files_write(&session->files, session->results, true, error);
}

bool bench(const struct bench_options *options, int *exit_status, struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    struct session session = {.options = options, .results = json_array()};
    bool ok = result_files_prepare(&session.files, options, error) &&
              (options->saved_results.count > 0 ? redraw : measure_all)(&session, error);
    *exit_status = session.has_failures ? EXIT_FAILURE : EXIT_SUCCESS;
    if (session.stop_signal) *exit_status = EXIT_BY_SIGNAL + session.stop_signal;
    for (uint32_t i = 0; i < options->base_urls.count; i++) {
        target_close(&session.contenders[i].target);
        json_decref(session.contenders[i].model);
    }
    json_decref(session.dataset);
    json_decref(session.results);
    return ok;
}
