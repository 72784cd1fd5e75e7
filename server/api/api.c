#include "server/api/api.h"

#include "server/api/completions.h"

static const struct route ROUTES[] = {
    {"POST", "/v1/completions", .dialect = &COMPLETIONS_DIALECT},
    {"GET", "/v1/models", .answer = query_models},
    {"POST", "/tokenize", .answer = query_tokenize},
    {"POST", "/detokenize", .answer = query_detokenize},
    {"GET", "/health", .answer = query_health},
};

bool api_init(struct api *api, uv_loop_t *loop, const struct served_model *model,
              struct error *error)
{
    *api = (struct api){.model = model, .replies = {.model = model}};
    jobs_init(&api->jobs, loop, &api->replies);
    int code = uv_random(NULL, NULL, &api->random_key, sizeof api->random_key, 0, NULL);
    return code == 0 || FAIL(error, "cannot get random bytes: %s", uv_strerror(code));
}

static uint64_t next_random(struct api *api)
{
    return random_bits(api->random_key, api->random_count++);
}

/* sluice serves no pages, so every origin is foreign. Refusing, and not merely leaving out the CORS
 * headers, keeps a web page from running the model through its visitor's browser. */
static bool check_origin(const struct api *api, struct call *call,
                         const struct http_request *request, struct refusal *refusal)
{
    const char *origin = http_request_header(request, "Origin");
    if (!origin) return true;
    const struct name_list *allowed = &api->model->settings->allowed_origins;
    struct text match = text_of(name_list_has(allowed, text_of("*")) ? "*" : origin);
    if (!name_list_has(allowed, match))
        return REFUSE_WITH(refusal, 403, NULL, NULL,
                           "the origin '%.128s' is not in the server's --allowed-origins", origin);
    call_add_header(call, "Access-Control-Allow-Origin", match);
    call_add_header(call, "Access-Control-Expose-Headers", text_of("X-Request-Id, Retry-After"));
    call_add_header(call, "Vary", text_of("Origin"));
    return true;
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
    struct buffer json = {0};
    bool ok = route->answer(NULL, api->model, &json, refusal);
    if (ok) call_respond(call, 200, &json);
    buffer_free(&json);
    return ok;
}

static bool start_post(struct api *api, struct call *call, const struct route *route,
                       struct buffer *body, struct refusal *refusal)
{
    uint32_t limit = api->model->settings->limits.max_queued;
    if (api->jobs.count + api->replies.open_count >= limit)
        return REFUSE_WITH(refusal, 429, NULL, NULL, "the server has its limit of %u requests",
                           limit);
    jobs_start(&api->jobs, route, call, body, next_random(api));
    return true;
}

/* Unless it refuses, it has answered the call or passed it on. */
static bool dispatch(struct api *api, struct call *call, struct http_request *request,
                     struct refusal *refusal)
{
    if (!check_origin(api, call, request, refusal)) return false;
    if (request->fault_status != 0)
        return REFUSE_WITH(refusal, request->fault_status, NULL, NULL, "%s",
                           request->fault.message);
    if (api->refusing) return REFUSE_WITH(refusal, 503, NULL, NULL, "%s", api->refusing);
    const struct route *route = find_route(request->path);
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

void api_handle_request(void *context, struct http_connection *connection,
                        struct http_request *request)
{
    struct api *api = context;
    struct call call;
    call_begin(&call, connection, request, next_random(api));
    struct refusal refusal;
    if (!dispatch(api, &call, request, &refusal)) call_refuse(&call, refusal);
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
