/* The server's life: listen, load, run, drain, free. */
#include "server/serve.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/check.h"
#include "base/log.h"
#include "model/hub/hub.h"
#include "server/api/api.h"
#include "server/watchdog.h"

/* How long clients get to read their last error, and health checks to see a failed engine. */
enum { LAST_WORDS_MS = 1000 };

static const int STOP_SIGNALS[] = {SIGINT, SIGTERM};

enum phase {
    PHASE_LOADING, /* on a worker, while every request gets 503 */
    PHASE_SERVING,
    PHASE_DRAINING, /* running requests may finish */
    PHASE_FAILED,   /* every request gets 503 */
    PHASE_CLOSING,  /* every request has been ended */
};

struct server {
    const struct options *options;
    enum phase phase;
    uv_loop_t loop;
    uv_async_t engine_news;
    uv_signal_t signals[COUNT_OF(STOP_SIGNALS)];
    uv_timer_t phase_timer;
    struct watchdog watchdog;
    uv_work_t loading;
    bool has_failed;
    struct error *error; /* says why; it and `has_failed` are the worker's during the loading */
    struct http_listener *listener;
    struct served_model model;
    struct api api;
};

static void close_connections(struct server *server)
{
    server->phase = PHASE_CLOSING;
    http_listener_drain(server->listener);
    http_listener_close_connections(server->listener);
}

/* A failed device may hang whoever frees it, exit handlers included. */
static void on_last_words_over(uv_timer_t *timer)
{
    struct server *server = timer->loop->data;
    if (server->has_failed) {
        log_line_or_drop(&server->api.dropped_log_lines, "sluice: %s", server->error->message);
        _exit(EXIT_FAILURE);
    }
    close_connections(server);
}

static void end_all_requests(struct server *server, enum phase phase, const char *reason)
{
    server->phase = phase;
    api_refuse_new_requests(&server->api, reason);
    api_end_running_requests(&server->api);
    uv_timer_start(&server->phase_timer, on_last_words_over, LAST_WORDS_MS, 0);
}

static void on_drain_over(uv_timer_t *timer)
{
    end_all_requests(timer->loop->data, PHASE_CLOSING, "the server is shutting down");
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct server *server = handle->loop->data;
    if (server->phase == PHASE_SERVING) {
        server->phase = PHASE_DRAINING;
        api_refuse_new_requests(&server->api, "the server is shutting down");
        http_listener_drain(server->listener);
        uv_timer_start(&server->phase_timer, on_drain_over, server->options->shutdown_timeout_ms,
                       0);
        log_line_or_drop(&server->api.dropped_log_lines,
                         "shutting down; a second signal ends running requests at once");
    } else if (server->phase == PHASE_DRAINING) {
        on_drain_over(&server->phase_timer);
    }
}

static void fail(struct server *server, const char *cause)
{
    if (server->has_failed) return;
    server->has_failed = true;
    error_set(server->error, "the engine failed: %s", cause);
    end_all_requests(server, PHASE_FAILED, "the engine has failed");
}

static void on_stuck(struct watchdog *watchdog)
{
    struct error cause;
    error_set(&cause, "a step has not ended after %g s (see --step-timeout)",
              (double)watchdog->timeout_ms / 1000);
    fail(CONTAINER_OF(watchdog, struct server, watchdog), cause.message);
}

static void on_engine_news(uv_async_t *handle)
{
    struct server *server = handle->loop->data;
    api_take_engine_events(&server->api);
    const char *failure = engine_failure(server->model.engine);
    if (failure) fail(server, failure);
}

static void wake_loop(void *engine_news)
{
    uv_async_send(engine_news);
}

/* While the model loads there is nothing to finish: a download resumes where it was cut. */
static void exit_at_once(int number)
{
    (void)number;
    _exit(EXIT_SUCCESS);
}

static bool load(struct server *server, struct error *error)
{
    const struct options *options = server->options;
    struct hub_request wanted = {options->model, options->revision, options->engine.dummy_weights,
                                 options->download_dir};
    char *folder = hub_resolve(&wanted, error);
    if (!folder) return false;
    struct engine_options engine_options = options->engine;
    engine_options.folder = folder;
    bool loaded = served_model_load(&server->model, &engine_options, &options->api, error);
    free(folder);
    return loaded;
}

static void load_on_worker(uv_work_t *work)
{
    struct server *server = CONTAINER_OF(work, struct server, loading);
    server->has_failed = !load(server, server->error);
}

static void announce_defaults(const struct served_model *model)
{
    const struct sampling *sampling = &model->sampling;
    char more[128] = "";
    int length = 0;
    if (sampling->frequency_penalty != 0 || sampling->presence_penalty != 0)
        length = snprintf(more, sizeof more, ", frequency_penalty %g, presence_penalty %g",
                          sampling->frequency_penalty, sampling->presence_penalty);
    if (model->max_tokens)
        snprintf(more + length, sizeof more - length, ", max_tokens %u", model->max_tokens);
    log_line("defaults: temperature %g, top_p %g, top_k %u, min_p %g, repetition_penalty %g%s",
             sampling->temperature, sampling->top_p, sampling->top_k, sampling->min_p,
             sampling->repetition_penalty, more);
}

static void announce_vllm_flags(const struct name_list *flags)
{
    struct buffer names = {0};
    for (uint32_t i = 0; i < flags->count; i++) {
        buffer_append_text(&names, text_of(" --"));
        buffer_append_text(&names, flags->names[i]);
    }
    if (names.length > 0)
        log_line("accepted, and without effect here:%.*s", (int)names.length, names.data);
    buffer_free(&names);
}

static void announce(const struct server *server)
{
    const struct engine_info *info = server->model.info;
    log_line("sluice " SLUICE_VERSION ": %s, %.1fM parameters%s", server->options->model,
             (double)info->parameter_count / 1e6,
             server->options->engine.dummy_weights ? ", random weights" : "");
    log_line("device: %s", info->device);
    log_line("cache: %.1f MiB for %" PRIu64 " tokens; context %u tokens, %u sequences at once",
             (double)info->cache_bytes / (1 << 20), info->cache_tokens, info->max_model_len,
             info->max_num_seqs);
    announce_defaults(&server->model);
    if (server->model.tokenizer)
        log_line("replies: %s", reply_form_name(&server->model.reply_form));
    announce_vllm_flags(&server->options->vllm_flags);
    log_line("listening on %s", http_listener_url(server->listener));
}

static bool start_serving(struct server *server, struct error *error)
{
    struct engine *engine = server->model.engine;
    int code = uv_async_init(&server->loop, &server->engine_news, on_engine_news);
    for (size_t i = 0; code == 0 && i < COUNT_OF(STOP_SIGNALS); i++) {
        code = uv_signal_init(&server->loop, &server->signals[i]);
        if (code == 0) code = uv_signal_start(&server->signals[i], on_signal, STOP_SIGNALS[i]);
    }
    if (code != 0) return FAIL(error, "cannot set up the event loop: %s", uv_strerror(code));
    if (!engine_start(engine, wake_loop, &server->engine_news, error)) return false;
    uv_timer_init(&server->loop, &server->phase_timer);
    watchdog_start(&server->watchdog, &server->loop, engine, server->options->step_timeout_ms,
                   on_stuck);
    api_open(&server->api, &server->model);
    server->phase = PHASE_SERVING;
    announce(server);
    return true;
}

static void on_loaded(uv_work_t *work, int status)
{
    (void)status; /* it is never cancelled */
    struct server *server = CONTAINER_OF(work, struct server, loading);
    server->has_failed = server->has_failed || !start_serving(server, server->error);
    if (server->has_failed) close_connections(server);
}

static bool has_finished(const struct server *server)
{
    return (server->phase == PHASE_DRAINING || server->phase == PHASE_CLOSING) &&
           http_listener_is_empty(server->listener);
}

static bool run(struct server *server)
{
    const struct options *options = server->options;
    if (!api_init(&server->api, &server->loop, &options->api, server->error)) return false;
    /* Listening comes first, so that a port in use is found before a long load. */
    server->listener = http_listen(&server->loop, options->host, options->port, &options->http,
                                   api_handler(&server->api), server->error);
    if (!server->listener) return false;
    uv_queue_work(&server->loop, &server->loading, load_on_worker, on_loaded);
    while (!has_finished(server))
        uv_run(&server->loop, UV_RUN_ONCE);
    /* What still runs is for clients that have gone, and a step cannot be interrupted. */
    if (!api_is_idle(&server->api)) _exit(EXIT_SUCCESS);
    http_listener_free(server->listener);
    return !server->has_failed;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle)) uv_close(handle, NULL);
}

static void close_loop(uv_loop_t *loop)
{
    uv_walk(loop, close_handle, NULL);
    /* Closing a signal's handle brought back its default action, which is to kill. */
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++)
        signal(STOP_SIGNALS[i], SIG_IGN);
    uv_run(loop, UV_RUN_DEFAULT);
    CHECK(uv_loop_close(loop) == 0);
}

bool serve(const struct options *options, struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++)
        signal(STOP_SIGNALS[i], exit_at_once);

    struct server server = {.options = options, .error = error};
    int code = uv_loop_init(&server.loop);
    if (code != 0) return FAIL(error, "cannot set up the event loop: %s", uv_strerror(code));
    server.loop.data = &server;
    bool ok = run(&server);
    served_model_free(&server.model);
    close_loop(&server.loop);
    return ok;
}
