#include "client/load.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TERMINAL_PROGRESS_MS = 250,
    LOGGED_PROGRESS_MS = 10000,
    /* Between such bursts the loop polls, so that the first of many requests are not kept waiting.
     */
    SENDS_PER_TURN = 64,
};

static const int STOP_SIGNALS[] = {SIGINT, SIGTERM};

struct load {
    const struct workload *workload;
    const struct load_settings *settings;
    struct load_record *record;
    uv_loop_t loop;
    uv_timer_t pacer, progress;
    uv_signal_t signals[COUNT_OF(STOP_SIGNALS)];
    bool is_on_terminal, is_out_of_memory;
    uint64_t chunk_count;
    uint64_t last_reply_ns; /* a reply ends at its [DONE], however long the server lingers */
    struct connections connections;
};

static void stop(struct load *load, uint64_t end_ns)
{
    if (uv_is_closing((uv_handle_t *)&load->pacer)) return;
    load->record->end_ns = end_ns;
    connections_close(&load->connections);
    uv_close((uv_handle_t *)&load->pacer, NULL);
    uv_close((uv_handle_t *)&load->progress, NULL);
    for (size_t i = 0; i < COUNT_OF(load->signals); i++)
        uv_close((uv_handle_t *)&load->signals[i], NULL);
    if (load->settings->progress_title && load->is_on_terminal) fputs("\r\033[K", stderr);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct load *load = handle->loop->data;
    load->record->stop_signal = number;
    stop(load, uv_hrtime());
}

static void show_progress(uv_timer_t *timer)
{
    const struct load *load = timer->loop->data;
    const struct load_record *record = load->record;
    double elapsed_s = seconds_between(record->start_ns, uv_hrtime());
    fprintf(stderr, "%s%s: %u of %u done, %u failed, %u under way, %.0f chunks/s, %.0f s%s",
            load->is_on_terminal ? "\r" : "", load->settings->progress_title, record->ended_count,
            load->workload->count, record->failed_count, record->sent_count - record->ended_count,
            (double)load->chunk_count / elapsed_s, elapsed_s,
            load->is_on_terminal ? "\033[K" : "\n");
}

static bool on_body(struct exchange *exchange, struct text bytes)
{
    struct attempt *attempt = CONTAINER_OF(exchange, struct attempt, exchange);
    size_t earlier_count = transcript_chunk_count(&attempt->transcript);
    bool wants_more = transcript_feed(&attempt->transcript, exchange->status, bytes, uv_hrtime());
    attempt->load->chunk_count += transcript_chunk_count(&attempt->transcript) - earlier_count;
    exchange->has_all_it_needs = attempt->transcript.has_done;
    return wants_more;
}

static void send_due_requests(uv_timer_t *pacer);

static void on_end(struct exchange *exchange, const char *fault)
{
    struct attempt *attempt = CONTAINER_OF(exchange, struct attempt, exchange);
    struct load *load = attempt->load;
    uint64_t now_ns = uv_hrtime();
    transcript_finish(&attempt->transcript, exchange->status, fault, now_ns);
    uint64_t end_ns = attempt->transcript.has_done ? attempt->transcript.done_ns : now_ns;
    load->last_reply_ns = MAX(load->last_reply_ns, end_ns);
    attempt->has_ended = true;
    load->record->failed_count += transcript_has_failed(&attempt->transcript);
    if (++load->record->ended_count == load->workload->count)
        stop(load, load->last_reply_ns);
    else
        send_due_requests(&load->pacer);
}

static bool send_next(struct load *load, uint64_t start_ns)
{
    struct load_record *record = load->record;
    const struct planned_request *request = &load->workload->requests[record->sent_count];
    struct attempt *attempt = &record->attempts[record->sent_count++];
    *attempt = (struct attempt){
        .load = load,
        .exchange = {.request = {load->workload->bytes.data + request->offset, request->length},
                     .on_body = on_body,
                     .on_end = on_end},
        .transcript = {.keeps_text = load->settings->keeps_text,
                       .secrets = load->settings->secrets,
                       .input_tokens = request->input_tokens},
        .start_ns = start_ns,
        .promised_tokens = request->promised_tokens,
    };
    record->peak_concurrency =
        MAX(record->peak_concurrency, record->sent_count - record->ended_count);
    return connections_send(&load->connections, &attempt->exchange);
}

static bool may_send(const struct load *load)
{
    const struct load_record *record = load->record;
    uint32_t limit = load->settings->max_concurrency;
    return record->sent_count < load->workload->count &&
           (limit == 0 || record->sent_count - record->ended_count < limit);
}

static void send_due_requests(uv_timer_t *pacer)
{
    struct load *load = pacer->loop->data;
    uv_update_time(&load->loop); /* for the requests' deadlines */
    for (uint32_t sent_now = 0; may_send(load); sent_now++) {
        uint64_t now_ns = uv_hrtime(), due_ns = now_ns;
        if (load->settings->is_paced)
            due_ns = load->record->start_ns +
                     (uint64_t)(load->workload->due_s[load->record->sent_count] * NS_PER_S);
        if (due_ns > now_ns || sent_now == SENDS_PER_TURN) {
            double wait_ms = ceil(((double)due_ns - (double)now_ns) / NS_PER_MS);
            uv_update_time(&load->loop);
            uv_timer_start(pacer, send_due_requests, (uint64_t)fmax(wait_ms, 1), 0);
            return;
        }
        if (!send_next(load, due_ns)) {
            load->is_out_of_memory = true;
            stop(load, now_ns);
            return;
        }
    }
}

static void start(struct load *load)
{
    load->loop.data = load;
    connections_init(&load->connections, &load->loop, load->settings->target,
                     load->settings->timeout_ms);
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++) {
        uv_signal_init(&load->loop, &load->signals[i]);
        uv_signal_start(&load->signals[i], on_signal, STOP_SIGNALS[i]);
    }
    uv_timer_init(&load->loop, &load->pacer);
    uv_timer_init(&load->loop, &load->progress);
    uint64_t period_ms = load->is_on_terminal ? TERMINAL_PROGRESS_MS : LOGGED_PROGRESS_MS;
    if (load->settings->progress_title)
        uv_timer_start(&load->progress, show_progress, period_ms, period_ms);
    load->record->start_ns = uv_hrtime();
    send_due_requests(&load->pacer);
}

bool load_run(const struct workload *workload, const struct load_settings *settings,
              struct load_record *record, struct error *error)
{
    *record = (struct load_record){.attempts = calloc(workload->count, sizeof *record->attempts)};
    if (!record->attempts) return FAIL_NO_MEMORY(error);
    struct load load = {.workload = workload,
                        .settings = settings,
                        .record = record,
                        .is_on_terminal = isatty(STDERR_FILENO)};
    int code = uv_loop_init(&load.loop);
    if (code != 0) return FAIL(error, "cannot set up the event loop: %s", uv_strerror(code));
    start(&load);
    uv_run(&load.loop, UV_RUN_DEFAULT);
    uv_loop_close(&load.loop);
    record->resent_count = load.connections.resent_count;
    return !load.is_out_of_memory || FAIL_NO_MEMORY(error);
}

void load_record_free(struct load_record *record)
{
    for (uint32_t i = 0; i < record->sent_count; i++)
        transcript_free(&record->attempts[i].transcript);
    free(record->attempts);
}
