#pragma once

#include <time.h>

/* The CPU time that this thread has used, which other work on the machine disturbs little. */
static inline double thread_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}
