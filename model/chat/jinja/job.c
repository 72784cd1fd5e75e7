#include "model/chat/jinja/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"

/* Lets AddressSanitizer see the objects inside a chunk. In other builds the macros do nothing. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { CHUNK_BYTES = 32 << 10, ALIGNMENT = 8 };

struct job_chunk {
    struct job_chunk *older;
    size_t size;
    char bytes[];
};

enum jinja_result job_run(struct job *job, void (*work)(struct job *, void *), void *context)
{
    if (setjmp(job->way_out) == 0) work(job, context);
    return job->result;
}

void job_stop(struct job *job, enum jinja_result result)
{
    job->result = result;
    longjmp(job->way_out, 1);
}

void job_fail(struct job *job, const char *format, ...)
{
    char message[sizeof job->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* SHOWN() may have cut a character in two, and the message may be sent as JSON. */
    struct text valid = text_of(message);
    while (!utf8_is_valid(valid))
        valid.length--;
    error_set(job->error, "%.*s", (int)valid.length, valid.data);
    if (job->line > 0) error_prefix(job->error, "line %u", job->line);
    job_stop(job, JINJA_FAILED);
}

void job_out_of_memory(struct job *job)
{
    error_set(job->error, "out of memory");
    job_stop(job, JINJA_NO_MEMORY);
}

static void add_chunk(struct job *job, size_t size)
{
    struct job_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) job_out_of_memory(job);
    *chunk = (struct job_chunk){job->chunk, size};
    ASAN_POISON_MEMORY_REGION(chunk->bytes, size);
    job->chunk = chunk;
    job->chunk_used = 0;
    job->bytes_left -= size;
}

void *job_allocate(struct job *job, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) bytes = SIZE_MAX / 2;
    size_t rounded = ROUND_UP(bytes, ALIGNMENT);
    if (!job->chunk || rounded > job->chunk->size - job->chunk_used) {
        size_t chunk_size = MAX(rounded, CHUNK_BYTES);
        if (chunk_size > job->bytes_left) job_fail(job, "the template needs too much memory");
        add_chunk(job, chunk_size);
    }
    void *start = job->chunk->bytes + job->chunk_used;
    job->chunk_used += rounded;
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    return start;
}

void job_free_chunks(struct job_chunk *newest)
{
    while (newest) {
        struct job_chunk *older = newest->older;
        free(newest);
        newest = older;
    }
}

struct job_region job_begin_region(struct job *job)
{
    struct job_region region = {job->chunk, job->chunk_used, ++job->regions_begun,
                                job->oldest_changed};
    job->oldest_changed = UINT64_MAX;
    return region;
}

static void free_region(struct job *job, const struct job_region *region)
{
    while (job->chunk && job->chunk != region->chunk) {
        struct job_chunk *chunk = job->chunk;
        job->chunk = chunk->older;
        job->chunk_used = job->chunk ? job->chunk->size : 0;
        job->bytes_left += chunk->size;
        free(chunk);
    }
    if (job->chunk)
        ASAN_POISON_MEMORY_REGION(job->chunk->bytes + region->chunk_used,
                                  job->chunk_used - region->chunk_used);
    job->chunk_used = region->chunk_used;
}

void job_end_region(struct job *job, const struct job_region *region)
{
    if (job->oldest_changed >= region->birth) free_region(job, region);
    job_note_change(job, region->outer_oldest_changed);
}
