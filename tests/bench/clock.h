#pragma once

#include <time.h>

static inline double clock_s(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double now_s(void)
{
    return clock_s(CLOCK_MONOTONIC);
}

/* The CPU time that this thread has used, which other work on the machine disturbs little. */
static inline double thread_us(void)
{
    return clock_s(CLOCK_THREAD_CPUTIME_ID) * 1e6;
}
