#include "server/api/api.h"

#include "server/api/access.h"
#include "server/api/chat/chat.h"
#include "server/api/completions.h"
#include "server/api/messages/messages.h"
#include "server/api/responses/responses.h"

/* The status says it all: a server that is not well refuses every request. */
static void probe_health(const struct api *api, struct call *call)
{
    (void)api;
    call_respond(call, 200, &(struct buffer){0});
}

static void probe_metrics(const struct api *api, struct call *call)
{
    struct buffer page = {0};
    metrics_write(&api->replies.metrics, api->model->engine, served_model_name(api->model), &page);
    call_respond_as(call, 200, PROMETHEUS_CONTENT_TYPE, &page);
    buffer_free(&page);
}

static const struct route ROUTES[] = {
    {"POST", "/v1/completions", .dialect = &COMPLETIONS_DIALECT},
    {"POST", "/v1/chat/completions", .dialect = &CHAT_DIALECT},
    {"POST", "/v1/responses", .dialect = &RESPONSES_DIALECT},
    {"POST", "/v1/messages", .dialect = &MESSAGES_DIALECT, .write_refusal = messages_write_refusal},
    {"POST", "/v1/messages/count_tokens", .answer = messages_count_tokens,
     .write_refusal = messages_write_refusal},
    {"GET", "/v1/models", .answer = query_models},
    {"POST", "/tokenize", .answer = query_tokenize},
    {"POST", "/detokenize", .answer = query_detokenize},
    {"GET", "/tokenizer_info", .answer = query_tokenizer_info},
    {"GET", "/openapi.json", .answer = query_openapi},
    {"GET", "/health", .probe = probe_health},
    {"GET", "/ping", .probe = probe_health},
    {"GET", "/metrics", .probe = probe_metrics},
};

bool api_init(struct api *api, uv_loop_t *loop, const struct api_settings *settings,
              struct error *error)
{
    *api = (struct api){.settings = settings, .refusing = "the model is loading"};
    jobs_init(&api->jobs, loop, &api->replies);
    int code = uv_random(NULL, NULL, &api->random_key, sizeof api->random_key, 0, NULL);
    return code == 0 || FAIL(error, "cannot get random bytes: %s", uv_strerror(code));
}

void api_open(struct api *api, const struct served_model *model)
{
    api->model = model;
    replies_init(&api->replies, model);
    api->refusing = NULL;
}

static uint64_t next_random(struct api *api)
{
    return random_bits(api->random_key, api->random_count++);
}

/* Apart from the ids, which must differ between servers and which probes use up too. */
static uint64_t next_seed(struct api *api)
{
    uint32_t seed = api->settings->seed;
    return seed == NO_SEED ? next_random(api) : random_bits(seed, api->seed_count++);
}

static const struct route *find_route(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++)
        if (strcmp(path, ROUTES[i].path) == 0) return &ROUTES[i];
    return NULL;
}

static bool is_get(const struct route *route)
{
    return strcmp(route->method, "GET") == 0;
}

static struct text allowed_methods(const struct route *route)
{
    return text_of(is_get(route) ? "GET, HEAD, OPTIONS" : "POST, OPTIONS");
}

static void answer_options(struct call *call, const struct route *route)
{
    call_add_header(call, "Allow", allowed_methods(route));
    call_add_header(call, "Access-Control-Allow-Methods", allowed_methods(route));
    call_add_header(call, "Access-Control-Allow-Headers", text_of("*, Authorization"));
    call_respond(call, 200, &(struct buffer){0});
}

static bool answer_get(const struct api *api, struct call *call, const struct route *route,
                       struct refusal *refusal)
{
    if (route->probe) {
        route->probe(api, call);
        return true;
    }
    struct buffer json = {0};
    bool ok = route->answer(NULL, api->model, &json, refusal);
    if (ok) call_respond(call, 200, &json);
    buffer_free(&json);
    return ok;
}

static bool start_post(struct api *api, struct call *call, const struct route *route,
                       struct buffer *body, struct refusal *refusal)
{
    uint32_t limit = api->settings->limits.max_queued;
    if (api->jobs.count + api->replies.open_count >= limit)
        return REFUSE_WITH(refusal, 429, NULL, NULL, "the server has its limit of %u requests",
                           limit);
    jobs_start(&api->jobs, route, call, body, next_seed(api));
    return true;
}

static bool wants_body(void *context, const struct http_request *request)
{
    const struct api *api = context;
    return !request->is_surplus && access_allows_origin(api->settings, request) &&
           access_has_key(api->settings, request);
}

/* Refuses every request whose body was not wanted, unless it can be answered without one. */
static bool admit(const struct api *api, struct call *call, const struct http_request *request,
                  bool is_probe, struct refusal *refusal)
{
    if (!access_allows_origin(api->settings, request))
        return REFUSE_WITH(refusal, 403, NULL, NULL,
                           "the origin '%.128s' is not in the server's --allowed-origins",
                           http_request_header(request, "Origin"));
    access_add_cors_headers(api->settings, request, call);
    if (request->fault_status != 0)
        return REFUSE_WITH(refusal, request->fault_status, NULL, NULL, "%s",
                           request->fault.message);
    if (access_is_preflight(request)) return true;
    if (!is_probe && !access_has_key(api->settings, request))
        return REFUSE_WITH(refusal, 401, NULL, "invalid_api_key",
                           "send a valid API key, as 'Authorization: Bearer KEY'");
    if (!is_probe && request->is_surplus)
        return REFUSE_WITH(refusal, 503, NULL, NULL, "the server has its limit of connections");
    call->is_unlogged = is_probe;
    return !api->refusing || REFUSE_WITH(refusal, 503, NULL, NULL, "%s", api->refusing);
}

/* Unless it refuses, it has answered the call or passed it on. */
static bool dispatch(struct api *api, struct call *call, struct http_request *request,
                     struct refusal *refusal)
{
    const struct route *route = find_route(request->path);
    if (route && route->write_refusal) call->write_refusal = route->write_refusal;
    if (!admit(api, call, request, route && route->probe, refusal)) return false;
    if (!route)
        return REFUSE_WITH(refusal, 404, NULL, NULL, "there is no route %.128s", request->path);
    if (strcmp(request->method, "OPTIONS") == 0) {
        answer_options(call, route);
        return true;
    }
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    if (strcmp(method, route->method) != 0) {
        call_add_header(call, "Allow", allowed_methods(route));
        return REFUSE_WITH(refusal, 405, NULL, NULL, "%s takes %s, not %s", route->path,
                           route->method, request->method);
    }
    return is_get(route) ? answer_get(api, call, route, refusal)
                         : start_post(api, call, route, &request->body, refusal);
}

static void handle_request(void *context, struct http_connection *connection,
                           struct http_request *request)
{
    struct api *api = context;
    struct call call;
    call_begin(&call, connection, request, next_random(api), &api->dropped_log_lines);
    struct refusal refusal;
    if (!dispatch(api, &call, request, &refusal)) call_refuse(&call, refusal);
}

struct http_handler api_handler(struct api *api)
{
    return (struct http_handler){wants_body, handle_request, api};
}

void api_take_engine_events(struct api *api)
{
    replies_advance(&api->replies);
}

void api_refuse_new_requests(struct api *api, const char *reason)
{
    api->refusing = reason;
}

void api_end_running_requests(struct api *api)
{
    jobs_fail_all(&api->jobs, refusal_of(503, api->refusing));
    replies_fail_all(&api->replies, refusal_of(503, api->refusing));
}

bool api_is_idle(const struct api *api)
{
    return api->jobs.count == 0 && LIST_EMPTY(&api->replies.all);
}
