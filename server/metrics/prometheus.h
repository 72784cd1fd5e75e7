/* Histograms, and Prometheus's text format. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum { MAX_BOUNDS = 28 };

struct histogram {
    double bounds[MAX_BOUNDS];       /* rising and positive, then zeros */
    uint64_t counts[MAX_BOUNDS + 1]; /* not cumulative; one more than there are bounds */
    double sum;
};

/* The count that `value` belongs in. */
uint64_t *histogram_bucket(struct histogram *histogram, double value);
void histogram_observe(struct histogram *histogram, double value);

/* A page that is being written. */
struct exposition {
    struct buffer *out;
    const char *labels; /* on every sample: a="b",c="d" */
};

/* Appends name="value". */
void prometheus_write_label(struct buffer *out, const char *name, struct text value);
/* Comes before a metric's samples. */
void prometheus_describe(const struct exposition *page, const char *name, const char *type,
                         const char *help);

/* Each of these describes its metric too. */
void prometheus_gauge(const struct exposition *page, const char *name, const char *help,
                      double value);
void prometheus_counter(const struct exposition *page, const char *name, const char *help,
                        uint64_t value);
void prometheus_histogram(const struct exposition *page, const char *name, const char *help,
                          const struct histogram *histogram);
