#include "client/model_name.h"

#include "client/connections.h"

enum { HTTP_UNAUTHORIZED = 401, TIMEOUT_MS = 30000, MAX_LIST_BYTES = 16 * 1024 * 1024 };

static const char MODELS_PATH[] = "/v1/models";

struct query {
    struct exchange exchange;
    struct connections connections;
    struct buffer reply;
    const char *fault;
};

static bool on_body(struct exchange *exchange, struct text bytes)
{
    struct query *query = CONTAINER_OF(exchange, struct query, exchange);
    buffer_append_text(&query->reply, bytes);
    return query->reply.length <= MAX_LIST_BYTES;
}

static void on_end(struct exchange *exchange, const char *fault)
{
    struct query *query = CONTAINER_OF(exchange, struct query, exchange);
    query->fault = fault;
    connections_close(&query->connections);
}

static void ask(struct query *query, const struct target *target)
{
    uv_loop_t loop;
    int code = uv_loop_init(&loop);
    if (code != 0) {
        query->fault = uv_strerror(code);
        return;
    }
    struct buffer request = {0};
    target_write_request(target, MODELS_PATH, text_of(""), &request);
    query->exchange =
        (struct exchange){.request = buffer_text(&request), .on_body = on_body, .on_end = on_end};
    connections_init(&query->connections, &loop, target, TIMEOUT_MS);
    if (request.failed || !connections_send(&query->connections, &query->exchange))
        query->fault = "out of memory";
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    buffer_free(&request);
}

json_t *model_name_fetch(const struct target *target, struct error *error)
{
    struct query query = {0};
    ask(&query, target);
    json_t *list = json_loadb(buffer_text(&query.reply).data, query.reply.length, 0, NULL);
    buffer_free(&query.reply);
    json_t *name = json_object_get(json_array_get(json_object_get(list, "data"), 0), "id");
    name = json_is_string(name) ? json_incref(name) : NULL;
    json_decref(list);
    if (name) return name;

    if (query.fault)
        error_set(error, "%s", query.fault);
    else if (query.exchange.status == HTTP_UNAUTHORIZED)
        error_set(error, "HTTP %d; give the server's --api-key", query.exchange.status);
    else
        error_set(error, "HTTP %d with no model in it; give --model", query.exchange.status);
    error_prefix(error, "%s: GET %s", target->authority.data, MODELS_PATH);
    return NULL;
}
