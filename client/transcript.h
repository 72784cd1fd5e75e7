/* What a streamed reply held, and when. It is fed bytes and times, and does no I/O. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum { HTTP_OK = 200, MAX_CAUSE_BYTES = 64 };

/* A zeroed one is ready. */
struct transcript {
    bool keeps_text;
    struct text secrets; /* masked in `detail` */
    struct buffer text;
    struct buffer output_times; /* uint64_t nanoseconds, one for each chunk that stood for tokens */
    uint64_t end_ns;            /* of the last chunk that held a choice */
    uint64_t done_ns;           /* of [DONE], if `has_done` */
    uint64_t input_tokens, output_tokens, cached_tokens;
    bool has_usage, has_cached_tokens;

    char cause[MAX_CAUSE_BYTES]; /* of the failure, the same for all of a kind; empty if none */
    struct buffer detail;        /* the server's own words on it; any bytes */

    struct buffer line, event; /* what has come of them */
    bool has_choice, has_finish_reason, has_done;
};

/* Takes part of a reply's body. Returns false if no more of it is of use. */
bool transcript_feed(struct transcript *transcript, int status, struct text bytes, uint64_t now_ns);

/* Judges the reply. `fault` is why it was cut short, or NULL. A reply that has not failed then has
 * at least one output time; without usage, each chunk counts as a token. */
void transcript_finish(struct transcript *transcript, int status, const char *fault,
                       uint64_t now_ns);

void transcript_free(struct transcript *transcript);

static inline bool transcript_has_failed(const struct transcript *transcript)
{
    return transcript->cause[0] != '\0';
}

static inline size_t transcript_chunk_count(const struct transcript *transcript)
{
    return transcript->output_times.length / sizeof(uint64_t);
}

static inline const uint64_t *transcript_times_ns(const struct transcript *transcript)
{
    return (const uint64_t *)transcript->output_times.data;
}
