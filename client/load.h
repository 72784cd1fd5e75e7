/* Sends a workload at its pace, and records what comes back. */
#pragma once

#include "client/connections.h"
#include "client/transcript.h"
#include "client/workload.h"

#define NS_PER_MS 1e6
#define NS_PER_S 1e9

struct load_settings {
    const struct target *target;
    uint32_t max_concurrency; /* 0 is no limit */
    bool is_paced; /* by the workload's due times; otherwise each is due when it may go */
    bool keeps_text;
    struct text secrets;
    uint64_t timeout_ms;
    const char *progress_title; /* NULL for no progress */
};

struct attempt {
    struct load *load;
    struct exchange exchange;
    struct transcript transcript;
    uint64_t start_ns;        /* when it was due, so that a wait in the client counts as latency */
    uint32_t promised_tokens; /* as in its planned_request */
    bool has_ended;
};

struct load_record {
    struct attempt *attempts;
    uint32_t sent_count, ended_count, failed_count, resent_count, peak_concurrency;
    uint64_t start_ns, end_ns;
    int stop_signal; /* SIGINT or SIGTERM if one cut the run short, else 0 */
};

/* A failed request is no error. Call load_record_free() whatever the result. */
MUST_USE bool load_run(const struct workload *workload, const struct load_settings *settings,
                       struct load_record *record, struct error *error);
void load_record_free(struct load_record *record);

static inline double seconds_between(uint64_t start_ns, uint64_t end_ns)
{
    return (double)(end_ns - start_ns) / NS_PER_S;
}

static inline bool attempt_has_succeeded(const struct attempt *attempt)
{
    return attempt->has_ended && !transcript_has_failed(&attempt->transcript);
}
