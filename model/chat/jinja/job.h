/* One compilation or rendering: its memory, its bounds and its way out. Everything a job makes lies
 * in its arena, so a failure at any depth jumps back to job_run() and leaks nothing. */
#pragma once

#include <setjmp.h>
#include <stdint.h>

#include "model/chat/jinja/jinja.h"

/* The arguments for "%.*s" in a message. */
#define SHOWN(text) (int)MIN((text).length, 300), (text).data

/* A step is about one node of the syntax tree, or this many bytes copied, compared or searched. */
enum { BYTES_PER_STEP = 16 };

struct job_chunk;

/* Zero it, then set `error` and the three bounds. */
struct job {
    struct error *error;
    uint64_t steps_left;
    size_t bytes_left;
    unsigned depth_left;
    unsigned line; /* named in messages, unless 0 */
    time_t now;

    struct job_chunk *chunk; /* the newest */
    size_t chunk_used;
    uint64_t regions_begun;
    uint64_t oldest_changed; /* the least `birth` given to job_note_change() in this region */
    enum jinja_result result;
    jmp_buf way_out;
};

enum jinja_result job_run(struct job *job, void (*work)(struct job *, void *), void *context);
void job_free_chunks(struct job_chunk *newest);

/* Ends the job with JINJA_FAILED. */
PRINTF_LIKE(2) _Noreturn void job_fail(struct job *job, const char *format, ...);
/* Ends the job with a message that is already set. */
_Noreturn void job_stop(struct job *job, enum jinja_result result);
_Noreturn void job_out_of_memory(struct job *job);

/* Never NULL, and not zeroed. */
__attribute__((returns_nonnull)) void *job_allocate(struct job *job, size_t count, size_t size);
#define JOB_NEW(job, type, ...)                                                                    \
    ((type *)memcpy(job_allocate(job, 1, sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))

static inline void job_spend(struct job *job, uint64_t steps)
{
    if (steps > job->steps_left) job_fail(job, "the template takes too many steps");
    job->steps_left -= steps;
}

static inline void job_spend_bytes(struct job *job, size_t bytes)
{
    job_spend(job, 1 + bytes / BYTES_PER_STEP);
}

/* Every recursive function runs between these two. */
static inline void job_descend(struct job *job)
{
    if (job->depth_left == 0) job_fail(job, "the template or its data is nested too deeply");
    job->depth_left--;
    job_spend(job, 1);
}

static inline void job_ascend(struct job *job)
{
    job->depth_left++;
}

/* What is allocated in a region (a turn of a loop) is freed at its end, unless something older than
 * the region was made to point to memory meanwhile. */
struct job_region {
    struct job_chunk *chunk;
    size_t chunk_used;
    uint64_t birth, outer_oldest_changed;
};

struct job_region job_begin_region(struct job *job);
void job_end_region(struct job *job, const struct job_region *region);

/* Says that an object made when `regions_begun` was `birth` now points to other memory. */
static inline void job_note_change(struct job *job, uint64_t birth)
{
    job->oldest_changed = MIN(job->oldest_changed, birth);
}
