#include "server/api/job.h"

#include <stdlib.h>

/* Large bodies take turns. That leaves two of libuv's four workers for the ordinary ones, and
 * bounds the memory of JSON trees. */
enum { LARGE_BODY_BYTES = 256 * 1024, MAX_LARGE_RUNNING = 2 };

struct job {
    struct jobs *jobs;
    TAILQ_ENTRY(job) link;
    struct call call;
    struct http_producer producer;
    uv_work_t work;
    bool is_large, is_with_workers;

    /* The worker's, while `is_with_workers`. */
    const struct route *route;
    const struct served_model *model;
    uint64_t random_seed;
    struct buffer body, answer;
    struct request request;
    bool succeeded;
    struct refusal refusal;
};

void jobs_init(struct jobs *jobs, uv_loop_t *loop, struct replies *replies)
{
    *jobs = (struct jobs){.loop = loop, .replies = replies};
    TAILQ_INIT(&jobs->all);
}

static void free_job(struct job *job)
{
    TAILQ_REMOVE(&job->jobs->all, job, link);
    job->jobs->count--;
    buffer_free(&job->body);
    buffer_free(&job->answer);
    request_free(&job->request);
    free(job);
}

static bool check_model_name(const json_t *body, const struct served_model *model,
                             struct refusal *refusal)
{
    const json_t *name = field(body, "model");
    if (name && !json_is_string(name)) return REFUSE(refusal, "model", "model must be a string");
    const struct name_list *served = &model->settings->model_names;
    if (json_string_length(name) == 0 || name_list_has(served, json_text(name))) return true;
    return REFUSE_WITH(refusal, 404, "model", "model_not_found",
                       "the model '%.128s' does not exist; this server has '%.*s'",
                       json_string_value(name), (int)served->names[0].length,
                       served->names[0].data);
}

static bool read_body(struct job *job, const json_t *body)
{
    const struct route *route = job->route;
    if (!check_model_name(body, job->model, &job->refusal)) return false;
    if (route->answer) return route->answer(body, job->model, &job->answer, &job->refusal);
    return route->dialect->read(&job->request, body, job->model, job->random_seed, &job->refusal);
}

static void on_worker(uv_work_t *work)
{
    struct job *job = CONTAINER_OF(work, struct job, work);
    json_t *body;
    if (!fields_parse(buffer_text(&job->body), &body, &job->refusal)) return;
    buffer_free(&job->body);
    job->succeeded = read_body(job, body);
    json_decref(body);
}

static void deliver(struct job *job)
{
    struct call *call = &job->call;
    if (!job->succeeded)
        call_refuse(call, job->refusal);
    else if (job->route->dialect)
        replies_start(job->jobs->replies, job->route->dialect, call, &job->request);
    else if (!http_could_ever_hold(call->connection, job->answer.length))
        call_refuse(call, refusal_of(400, "the reply is larger than --max-buffered-bytes"));
    else if (http_hold(call->connection, 0, job->answer.length))
        call_respond(call, 200, &job->answer);
    else
        call_refuse(call, refusal_of(503, NO_MEMORY_MESSAGE));
}

static void on_worker_done(uv_work_t *work, int status);

static void give_to_workers(struct job *job)
{
    job->is_with_workers = true;
    job->jobs->large_running_count += job->is_large;
    uv_queue_work(job->jobs->loop, &job->work, on_worker, on_worker_done);
}

static void start_next_large_job(struct jobs *jobs)
{
    struct job *job = TAILQ_FIRST(&jobs->all);
    while (job && job->is_with_workers)
        job = TAILQ_NEXT(job, link);
    if (job) give_to_workers(job);
}

static void on_worker_done(uv_work_t *work, int status)
{
    (void)status; /* only a job whose call has ended is cancelled */
    struct job *job = CONTAINER_OF(work, struct job, work);
    if (job->call.connection) deliver(job);
    if (job->is_large) {
        job->jobs->large_running_count--;
        start_next_large_job(job->jobs);
    }
    free_job(job);
}

/* After its call has ended. A job that a worker has begun runs to its end. */
static void drop_job(struct job *job)
{
    if (job->is_with_workers)
        uv_cancel((uv_req_t *)&job->work);
    else
        free_job(job);
}

static void on_stop(struct http_producer *producer)
{
    struct job *job = CONTAINER_OF(producer, struct job, producer);
    call_abandon(&job->call);
    drop_job(job);
}

void jobs_start(struct jobs *jobs, const struct route *route, struct call *call,
                struct buffer *body, uint64_t random_seed)
{
    struct job *job = malloc(sizeof *job);
    if (!job) {
        call_refuse(call, refusal_of(503, NO_MEMORY_MESSAGE));
        return;
    }
    *job = (struct job){
        .jobs = jobs,
        .call = *call,
        .producer = {.stop = on_stop},
        .is_large = body->length > LARGE_BODY_BYTES,
        .route = route,
        .model = jobs->replies->model,
        .random_seed = random_seed,
        .body = *body,
    };
    *body = (struct buffer){0};
    http_set_producer(call->connection, &job->producer);
    TAILQ_INSERT_TAIL(&jobs->all, job, link);
    jobs->count++;
    if (!job->is_large || jobs->large_running_count < MAX_LARGE_RUNNING) give_to_workers(job);
}

void jobs_fail_all(struct jobs *jobs, struct refusal refusal)
{
    for (struct job *job = TAILQ_FIRST(&jobs->all), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (!job->call.connection) continue;
        call_refuse(&job->call, refusal);
        drop_job(job);
    }
}
