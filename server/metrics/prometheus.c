#include "server/metrics/prometheus.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/utf8.h"

static bool has_bound(const struct histogram *histogram, size_t index)
{
    return index < MAX_BOUNDS && histogram->bounds[index] > 0;
}

uint64_t *histogram_bucket(struct histogram *histogram, double value)
{
    size_t index = 0;
    while (has_bound(histogram, index) && value > histogram->bounds[index])
        index++;
    return &histogram->counts[index];
}

void histogram_observe(struct histogram *histogram, double value)
{
    ++*histogram_bucket(histogram, value);
    histogram->sum += value;
}

void prometheus_write_label(struct buffer *out, const char *name, struct text value)
{
    struct buffer valid = {0};
    utf8_append_repaired(&valid, value);
    buffer_printf(out, "%s=\"", name);
    for (size_t i = 0; i < valid.length; i++) {
        char byte = valid.data[i];
        if (byte == '\\' || byte == '"' || byte == '\n') buffer_append(out, "\\", 1);
        buffer_append(out, byte == '\n' ? "n" : &byte, 1);
    }
    buffer_printf(out, "\"");
    out->failed |= valid.failed;
    buffer_free(&valid);
}

void prometheus_describe(const struct exposition *page, const char *name, const char *type,
                         const char *help)
{
    buffer_printf(page->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void prometheus_gauge(const struct exposition *page, const char *name, const char *help,
                      double value)
{
    prometheus_describe(page, name, "gauge", help);
    buffer_printf(page->out, "%s{%s} %.15g\n", name, page->labels, value);
}

void prometheus_counter(const struct exposition *page, const char *name, const char *help,
                        uint64_t value)
{
    prometheus_describe(page, name, "counter", help);
    buffer_printf(page->out, "%s{%s} %" PRIu64 "\n", name, page->labels, value);
}

void prometheus_histogram(const struct exposition *page, const char *name, const char *help,
                          const struct histogram *histogram)
{
    prometheus_describe(page, name, "histogram", help);
    uint64_t count = 0;
    size_t index = 0;
    for (; has_bound(histogram, index); index++) {
        char bound[32];
        snprintf(bound, sizeof bound, "%g", histogram->bounds[index]);
        count += histogram->counts[index];
        /* Queries match `le` as text, and vLLM writes 5 as "5.0". */
        buffer_printf(page->out, "%s_bucket{%s,le=\"%s%s\"} %" PRIu64 "\n", name, page->labels,
                      bound, strpbrk(bound, ".e") ? "" : ".0", count);
    }
    count += histogram->counts[index];
    buffer_printf(page->out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, page->labels, count);
    buffer_printf(page->out, "%s_count{%s} %" PRIu64 "\n", name, page->labels, count);
    buffer_printf(page->out, "%s_sum{%s} %.15g\n", name, page->labels, histogram->sum);
}
