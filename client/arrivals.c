#include "client/arrivals.h"

#include <float.h>
#include <math.h>

#include "base/random.h"

struct draws {
    uint64_t key, count;
};

/* In (0, 1]. */
static double draw_uniform(struct draws *draws)
{
    return 1 - random_uniform(draws->key, draws->count++);
}

/* Box and Muller's method. */
static double draw_normal(struct draws *draws)
{
    double radius = sqrt(-2 * log(draw_uniform(draws)));
    return radius * cos(2 * M_PI * draw_uniform(draws));
}

/* Marsaglia and Tsang's method, with the mean scaled to 1. */
static double draw_gamma(struct draws *draws, double shape)
{
    double boost = shape < 1 ? pow(draw_uniform(draws), 1 / shape) : 1;
    double centre = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    for (;;) {
        double normal = draw_normal(draws);
        double cube = pow(1 + normal / (3 * sqrt(centre)), 3);
        if (cube > 0 &&
            log(draw_uniform(draws)) < normal * normal / 2 + centre * (1 - cube + log(cube)))
            return boost * cube * (centre / shape);
    }
}

void arrivals_plan(double *due_s, uint32_t count, double rate, double burstiness, uint64_t key)
{
    struct draws draws = {key, 0};
    double sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        sum += isinf(burstiness) ? 1 : fmax(draw_gamma(&draws, burstiness), DBL_MIN);
        due_s[i] = sum;
    }
    for (uint32_t i = 0; i < count; i++)
        due_s[i] = due_s[i] / sum * (count / rate);
}
