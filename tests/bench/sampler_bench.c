/* The thread's CPU time for the CPU's sampler to answer one row of logits, with and without masks.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/check.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/sampler.h"
#include "tests/bench/clock.h"

enum { VOCAB_SIZE = 151936, MASK_WORDS = VOCAB_SIZE / MASK_WORD_BITS, RUNS = 300 };

static const struct {
    const char *name;
    float temperature, top_p;
    uint32_t top_k, top_count;
} CASES[] = {
    {"greedy", 0, 1, 0, 0},
    {"temperature 1", 1, 1, 0, 0},
    {"top_p 0.9", 0.7f, 0.9f, 0, 0},
    {"top_p 0.9, temperature 4", 4, 0.9f, 0, 0}, /* as flat as random weights give */
    {"top_k 20, top_p 0.8", 0.7f, 0.8f, 20, 0},
    {"temperature 1, logprobs", 1, 1, 0, 5},
};

/* The share of tokens allowed: with no mask, inside a string, at a key, and at a comma. */
static const double SHARES[] = {1, 0.97, 0.005, 0.00005};

/* Weights fall as a power of their rank, like those of a language model. */
static void fill_row(float *logits, uint32_t *mask, double share)
{
    memset(mask, 0, MASK_WORDS * sizeof *mask);
    for (uint32_t token = 0; token < VOCAB_SIZE; token++) {
        logits[token] = (float)(-1.3 * log1p(VOCAB_SIZE * random_uniform(1, token)));
        if (random_uniform(2, token) < share) mask_add(mask, token);
    }
}

static double least_us(const struct sampler *sampler, const struct host_backend *host,
                       float *logits)
{
    double least = INFINITY;
    for (uint32_t run = 0; run < RUNS; run++) {
        double start = thread_us();
        sampler_answer(sampler, host, 0, logits);
        least = fmin(least, thread_us() - start);
    }
    return least;
}

int main(void)
{
    static float logits[VOCAB_SIZE];
    static uint32_t mask[MASK_WORDS];
    struct step_output output = {.target = TOKEN_TO_SAMPLE};
    struct host_backend *host = calloc(1, sizeof *host);
    struct sluice_device *device = cpu_device_open(cpu_best_kernels(), 1, &(struct error){0});
    CHECK(host && device);
    struct token_result result;
    uint32_t position = 0;
    host->base.device = device;
    host->shape.vocab_size = host->padded_vocab_size = VOCAB_SIZE;
    host->step = &(struct step){.outputs = &output, .masks = mask};
    host->positions = &position;
    host->results = &result;
    struct sampler sampler;
    sampler_init(&sampler, host, cpu_best_kernels());
    CHECK(!host->out_of_memory);

    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        output.sampling = (struct sampling){.temperature = CASES[i].temperature,
                                            .top_k = CASES[i].top_k,
                                            .top_p = CASES[i].top_p,
                                            .repetition_penalty = 1};
        output.top_count = CASES[i].top_count;
        output.wants_logprobs = output.top_count > 0;
        printf("%-24s", CASES[i].name);
        for (size_t j = 0; j < COUNT_OF(SHARES); j++) {
            fill_row(logits, mask, SHARES[j]);
            output.has_mask = SHARES[j] < 1;
            printf("  %g%% %6.1f us", 100 * SHARES[j], least_us(&sampler, host, logits));
        }
        putchar('\n');
    }
    host_backend_destroy(&host->base);
    sluice_device_close(device);
    return 0;
}
