/* An operation ends when its tasks are done, not when every thread has come by, and a waiting
 * thread yields its core. The event loop and clients share the cores: a barrier that spins would
 * stall each operation for as long as any one thread is descheduled. */
#include "kernels/cpu/workers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/host/memory.h"

enum {
    SPINS_PER_YIELD = 256,
    YIELDS_BEFORE_SLEEP = 256, /* about a millisecond: longer than the gap between two steps */
};

struct worker {
    /* The tasks left of this thread's run: the next in the low half, the end in the high half.
     * Whoever takes a task from here thereby learns that an operation is under way. */
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t run;
    struct workers *all;
    pthread_t thread;
};

struct workers {
    alignas(CACHE_LINE_BYTES) atomic_uint unfinished;
    alignas(CACHE_LINE_BYTES) atomic_uint operation; /* counts them, to wake the threads */
    task_function *function;
    const void *context;
    atomic_uint sleepers;
    atomic_bool stopping;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    uint32_t count, started;
    struct worker each[]; /* the first is the caller's */
};

static bool take_task(struct worker *from, uint32_t *task)
{
    uint64_t run = atomic_load(&from->run);
    do {
        *task = (uint32_t)run;
        if (*task == run >> 32) return false;
    } while (!atomic_compare_exchange_weak(&from->run, &run, run + 1));
    return true;
}

static void work(struct workers *workers, uint32_t thread)
{
    uint32_t task, done = 0;
    for (uint32_t i = 0; i < workers->count; i++)
        for (; take_task(&workers->each[(thread + i) % workers->count], &task); done++)
            workers->function(workers->context, task, thread);
    if (done) atomic_fetch_sub(&workers->unfinished, done);
}

static void idle(uint32_t spins)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (spins % SPINS_PER_YIELD == 0) sched_yield();
}

static void wait_for_operation(struct workers *workers, unsigned seen)
{
    for (uint32_t spins = 1; spins <= SPINS_PER_YIELD * YIELDS_BEFORE_SLEEP; spins++) {
        if (atomic_load(&workers->operation) != seen) return;
        idle(spins);
    }
    pthread_mutex_lock(&workers->mutex);
    atomic_fetch_add(&workers->sleepers, 1);
    while (atomic_load(&workers->operation) == seen)
        pthread_cond_wait(&workers->wake, &workers->mutex);
    atomic_fetch_sub(&workers->sleepers, 1);
    pthread_mutex_unlock(&workers->mutex);
}

static void announce_operation(struct workers *workers)
{
    atomic_fetch_add(&workers->operation, 1);
    if (atomic_load(&workers->sleepers) == 0) return;
    pthread_mutex_lock(&workers->mutex);
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->mutex);
}

static void *worker_main(void *argument)
{
    struct worker *self = argument;
    struct workers *workers = self->all;
    for (;;) {
        unsigned seen = atomic_load(&workers->operation);
        if (atomic_load(&workers->stopping)) return NULL;
        work(workers, (uint32_t)(self - workers->each));
        wait_for_operation(workers, seen);
    }
}

void workers_run(struct workers *workers, uint32_t count, task_function *function,
                 const void *context)
{
    if (count <= 1) {
        if (count) function(context, 0, 0);
        return;
    }
    workers->function = function;
    workers->context = context;
    atomic_store(&workers->unfinished, count);
    for (uint64_t i = 0; i < workers->count; i++) {
        uint64_t first = count * i / workers->count, end = count * (i + 1) / workers->count;
        atomic_store_explicit(&workers->each[i].run, end << 32 | first, memory_order_release);
    }
    announce_operation(workers);
    work(workers, 0);
    for (uint32_t spins = 1; atomic_load(&workers->unfinished) != 0; spins++)
        idle(spins);
}

/* Returns an errno value. The threads block all signals, which are the program's to handle. */
static int start_threads(struct workers *workers)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = 0;
    while (status == 0 && workers->started + 1 < workers->count) {
        struct worker *worker = &workers->each[workers->started + 1];
        worker->all = workers;
        status = pthread_create(&worker->thread, NULL, worker_main, worker);
        workers->started += status == 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

struct workers *workers_create(uint32_t threads, struct error *error)
{
    size_t bytes = sizeof(struct workers) + threads * sizeof(struct worker);
    struct workers *workers = aligned_alloc(alignof(struct workers), bytes);
    if (!workers) {
        error_set(error, "out of memory");
        return NULL;
    }
    memset(workers, 0, bytes);
    workers->count = threads;
    pthread_mutex_init(&workers->mutex, NULL);
    pthread_cond_init(&workers->wake, NULL);
    int status = start_threads(workers);
    if (status == 0) return workers;
    error_set(error, "cannot start %u threads: %s", threads, strerror(status));
    workers_free(workers);
    return NULL;
}

void workers_free(struct workers *workers)
{
    atomic_store(&workers->stopping, true);
    announce_operation(workers);
    for (uint32_t i = 1; i <= workers->started; i++)
        pthread_join(workers->each[i].thread, NULL);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->mutex);
    free(workers);
}
