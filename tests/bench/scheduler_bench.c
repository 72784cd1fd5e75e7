/* The thread's CPU time to plan and commit a step of 1,024 sequences, against the size of a cache
 * that is full of other prefixes. There is no device. Each sequence that ends is replaced by one
 * with the same opening, so look-ups, admissions and evictions are part of the time. */
#include <stdio.h>
#include <stdlib.h>

#include "base/check.h"
#include "scheduler/scheduler.h"
#include "tests/bench/clock.h"

enum {
    SEQUENCES = 1024,
    ROWS = 2 * SEQUENCES,
    OPENING = 1024, /* that all prompts share */
    QUESTION = 64,
    LEAST_REPLY = 256,
    CONTEXT = 2048,
    VOCAB_SIZE = 151936,
    STEPS = 2000,
};

struct bench {
    struct scheduler scheduler;
    struct sequence sequences[SEQUENCES];
    struct sequence *idle[SEQUENCES];
    uint32_t idle_count;
    uint64_t request_count;
    struct token_result results[ROWS];
};

static void on_event(void *context, struct sequence *sequence, const struct generation_event *event)
{
    struct bench *bench = context;
    if (event->kind == EVENT_FINISH) bench->idle[bench->idle_count++] = sequence;
}

static void refill(struct bench *bench, bool is_filler)
{
    while (bench->idle_count > 0) {
        uint64_t number = bench->request_count++;
        uint32_t prompt[OPENING + QUESTION];
        for (uint32_t i = 0; i < COUNT_OF(prompt); i++)
            prompt[i] = i < OPENING && !is_filler ? i : (uint32_t)random_bits(number, i);
        struct generation generation = {
            .prompt = prompt,
            .prompt_length = OPENING + 1 + number % QUESTION,
            .max_tokens = is_filler ? 1 : LEAST_REPLY + random_mix(number) % (2 * LEAST_REPLY),
        };
        struct sequence *sequence = bench->idle[--bench->idle_count];
        sequence_release(sequence);
        CHECK(sequence_init(sequence, &generation, NULL));
        scheduler_add(&bench->scheduler, sequence);
    }
}

static double timed_step_us(struct bench *bench, bool is_filler)
{
    refill(bench, is_filler);
    double start = thread_us();
    CHECK(scheduler_plan(&bench->scheduler));
    scheduler_commit(&bench->scheduler, bench->results);
    return thread_us() - start;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void run_case(const char *name, struct kv_layout layout, uint32_t page_count)
{
    struct bench *bench = calloc(1, sizeof *bench);
    struct scheduler_limits limits = {SEQUENCES, ROWS, CONTEXT, page_count, layout, true};
    CHECK(bench && scheduler_init(&bench->scheduler, &limits, VOCAB_SIZE, 0,
                                  (struct event_sink){on_event, bench}));
    for (; bench->idle_count < SEQUENCES; bench->idle_count++)
        bench->idle[bench->idle_count] = &bench->sequences[bench->idle_count];
    while (bench->scheduler.cache.store.pages.first_unused < page_count)
        timed_step_us(bench, true);
    for (uint32_t i = 0; i < STEPS; i++)
        timed_step_us(bench, false);

    double times_us[STEPS], running = 0;
    for (uint32_t i = 0; i < STEPS; i++) {
        times_us[i] = timed_step_us(bench, false);
        running += SEQUENCES - kv_free_slots(&bench->scheduler.cache) + bench->idle_count;
    }
    qsort(times_us, STEPS, sizeof *times_us, by_value);
    printf("%-12s %8u pages %7.1f sequences  median %6.1f us  99th percentile %6.1f us\n", name,
           page_count, running / STEPS, times_us[STEPS / 2], times_us[STEPS * 99 / 100]);

    for (uint32_t i = 0; i < SEQUENCES; i++)
        sequence_release(&bench->sequences[i]);
    scheduler_release(&bench->scheduler);
    free(bench);
}

int main(void)
{
    for (uint32_t pages = 1 << 16; pages <= 1 << 20; pages *= 4)
        run_case("no window", (struct kv_layout){32, 1, 1, 0}, pages);
    for (uint32_t pages = 1 << 16; pages <= 1 << 20; pages *= 4)
        run_case("gpt-oss", (struct kv_layout){12, 2, 1, 128}, pages);
    return 0;
}
