#include "server/api/call.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/log.h"

enum { STATUS_CLIENT_GONE = 499 }; /* nginx's */

static bool is_harmless_id(const char *id)
{
    size_t length = 0;
    while (isalnum((unsigned char)id[length]) || (id[length] && strchr("-_.:=/+", id[length])))
        length++;
    return id[length] == '\0' && length > 0 && length <= MAX_REQUEST_ID_BYTES;
}

void call_begin(struct call *call, struct http_connection *connection,
                const struct http_request *request, uint64_t random, uint64_t *dropped_log_lines)
{
    *call = (struct call){.connection = connection, .start_ns = uv_hrtime()};
    call->dropped_log_lines = dropped_log_lines;
    call->write_refusal = refusal_write;
    const char *id = http_request_header(request, "X-Request-Id");
    if (id && is_harmless_id(id))
        snprintf(call->id, sizeof call->id, "%s", id);
    else
        snprintf(call->id, sizeof call->id, "%016" PRIx64, random);
    snprintf(call->summary, sizeof call->summary, "%s %.64s", request->method, request->path);
    call_add_header(call, "X-Request-Id", text_of(call->id));
}

void call_add_header(struct call *call, const char *name, struct text value)
{
    buffer_printf(&call->headers, "%s: %.*s\r\n", name, (int)value.length, value.data);
}

static double ms_since_start(const struct call *call, uint64_t ns)
{
    return (double)(ns - call->start_ns) / 1e6;
}

static void log_call(const struct call *call, int status)
{
    char tokens[128] = "";
    int length = 0;
    if (call->usage.prompt_tokens > 0)
        length =
            snprintf(tokens, sizeof tokens, " prompt_tokens=%" PRIu64 " completion_tokens=%" PRIu64,
                     call->usage.prompt_tokens, call->usage.completion_tokens);
    if (call->first_token_ns > 0)
        snprintf(tokens + length, sizeof tokens - length, " first_token_ms=%.1f",
                 ms_since_start(call, call->first_token_ns));
    log_line_or_drop(call->dropped_log_lines, "%s %d id=%s%s total_ms=%.1f", call->summary, status,
                     call->id, tokens, ms_since_start(call, uv_hrtime()));
}

static void end_call(struct call *call, int status)
{
    if (!call->is_unlogged) log_call(call, status);
    buffer_free(&call->headers);
    call->connection = NULL;
}

/* With no memory to say anything, closing is the one way to tell the client. */
static bool abort_if_failed(struct call *call, const struct buffer *body)
{
    if (!body->failed && !call->headers.failed) return false;
    http_abort(call->connection);
    end_call(call, 503);
    return true;
}

void call_respond_as(struct call *call, int status, const char *content_type,
                     const struct buffer *body)
{
    if (body->length > 0) call_add_header(call, "Content-Type", text_of(content_type));
    if (abort_if_failed(call, body)) return;
    http_respond(call->connection, status, buffer_text(&call->headers), buffer_text(body));
    end_call(call, status);
}

void call_respond(struct call *call, int status, const struct buffer *json)
{
    call_respond_as(call, status, "application/json", json);
}

void call_refuse(struct call *call, struct refusal refusal)
{
    if (refusal.status == 429 || refusal.status == 503)
        call_add_header(call, "Retry-After", text_of("1"));
    if (refusal.status == 401) call_add_header(call, "WWW-Authenticate", text_of("Bearer"));
    struct buffer json = {0};
    call->write_refusal(&refusal, &json);
    call_respond(call, refusal.status, &json);
    buffer_free(&json);
}

void call_begin_stream(struct call *call)
{
    call_add_header(call, "Content-Type", text_of("text/event-stream; charset=utf-8"));
    call_add_header(call, "Cache-Control", text_of("no-cache"));
    call_add_header(call, "X-Accel-Buffering", text_of("no"));
    call->is_streaming = true;
    http_stream_begin(call->connection, buffer_text(&call->headers), ": keep-alive\n\n");
}

void call_end_stream(struct call *call, int status, const struct buffer *events)
{
    if (abort_if_failed(call, events)) return;
    http_stream_end(call->connection, buffer_text(events));
    end_call(call, status);
}

void call_abandon(struct call *call)
{
    end_call(call, STATUS_CLIENT_GONE);
}
