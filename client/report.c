#include "client/report.h"

#include "client/json_values.h"
#include "client/result.h"

/* A chart's size and the edges of its plot, in the units of its viewBox. */
enum { WIDTH = 420, HEIGHT = 320, LEFT = 62, RIGHT = 400, TOP = 16, BOTTOM = 272 };
enum { MOST_TICKS = 5, COLOUR_COUNT = 7 };

static const char THROUGHPUT_KEY[] = "output_throughput";

/* The colours are Okabe and Ito's, which colour-blind readers can tell apart, and a grey. */
static const char OPENING[] =
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width'>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none';"
    " style-src 'unsafe-inline'\">\n"
    "<title>Throughput against latency</title>\n<style>\n"
    ":root{color-scheme:light dark}\n"
    "body{font:15px/1.5 system-ui,sans-serif;max-width:1320px;margin:2em auto;padding:0 1em}\n"
    "h2{font-size:1em;margin:0}figure{margin:0}b{margin-right:1.5em;overflow-wrap:anywhere}\n"
    ".charts{display:grid;gap:1.5em;grid-template-columns:repeat(auto-fit,minmax(320px,1fr))}\n"
    "svg{max-width:560px}text{font-size:12px;fill:currentColor;text-anchor:middle}\n"
    ".y{text-anchor:end}.grid{stroke:#8884}circle{fill:currentColor}\n"
    "polyline{fill:none;stroke:currentColor;stroke-width:2}\n"
    ".tail polyline{stroke-width:1;stroke-dasharray:4 3}.tail circle{fill:Canvas;"
    "stroke:currentColor}\n"
    ".table{overflow-x:auto;margin-top:1.5em}table{border-collapse:collapse;width:100%}\n"
    "th,td{padding:.3em .6em;text-align:right;border-bottom:1px solid #8884;"
    "font-variant-numeric:tabular-nums}tr>:nth-child(-n+2){text-align:left}\n"
    ".c0{color:#0072b2}.c1{color:#d55e00}.c2{color:#009e73}.c3{color:#cc79a7}"
    ".c4{color:#e69f00}.c5{color:#56b4e9}.c6{color:#888}\n"
    "</style>\n<h1>Throughput against latency</h1>\n"
    "<p>Each point is a run, marked with its number of clients. Solid lines are medians, and "
    "dashed "
    "ones the 99th percentile. Further right and lower is better.</p>\n";

static const struct {
    const char *title;
    enum metric metric;
} CHARTS[] = {
    {"Time to first token", METRIC_TTFT},
    {"Time per output token", METRIC_TPOT},
    {"Time for a whole reply", METRIC_E2EL},
};

static const struct {
    const char *title, *key;
    int decimals;
} COLUMNS[] = {
    {"Clients", "max_concurrency", 0},
    {"Completed", "completed", 0},
    {"Failed", "failed", 0},
    {"Input tokens", "total_input_tokens", 0},
    {"Cached (%)", "cached_input_percent", 1},
    {"Output tokens", "total_output_tokens", 0},
    {"Output tokens/s", THROUGHPUT_KEY, 1},
    {"Median TTFT (ms)", "median_ttft_ms", 1},
    {"p99 TTFT (ms)", "p99_ttft_ms", 1},
    {"Median TPOT (ms)", "median_tpot_ms", 2},
    {"p99 TPOT (ms)", "p99_tpot_ms", 2},
    {"Longest pause (ms)", "max_itl_ms", 1},
};

/* From zero to `step * step_count`. */
struct axis {
    double step;
    int step_count;
};

struct chart {
    const json_t *results;
    struct axis throughput, latency;
    FILE *file;
};

/* The runs from `first` to before `end`, which are those of one server. */
struct series {
    size_t first, end;
    unsigned colour;
};

static void write_text(struct text text, FILE *file)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte < ' ' || strchr("<>&'\"", byte))
            fprintf(file, "&#%d;", byte);
        else
            fputc(byte, file);
    }
}

static struct text name_at(const json_t *results, size_t run)
{
    return result_name(json_array_get(results, run));
}

/* Moves to the next series, or from a zeroed one to the first. False after the last. */
static bool next_series(const json_t *results, struct series *series)
{
    series->colour = series->end == 0 ? 0 : (series->colour + 1) % COLOUR_COUNT;
    series->first = series->end;
    while (series->end < json_array_size(results) &&
           text_equal(name_at(results, series->end), name_at(results, series->first)))
        series->end++;
    return series->end > series->first;
}

static double largest(const json_t *results, const char *key)
{
    double most = 0;
    for (size_t run = 0; run < json_array_size(results); run++)
        most = fmax(most, number_in(json_array_get(results, run), key));
    return most;
}

/* Steps are 1, 2 or 5 times a power of ten. */
static struct axis fit_axis(double most)
{
    double least_step = isnormal(most) ? most / MOST_TICKS : 1;
    double power = pow(10, floor(log10(least_step))), ratio = least_step / power;
    double step = power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    return (struct axis){step, (int)fmax(ceil(most / step), 1)};
}

static double place(struct axis axis, double value, double zero, double end)
{
    return zero + (end - zero) * value / (axis.step * axis.step_count);
}

static void write_axes(const struct chart *chart)
{
    for (int i = 0; i <= chart->throughput.step_count; i++) {
        double value = i * chart->throughput.step, x = place(chart->throughput, value, LEFT, RIGHT);
        fprintf(chart->file, "<path class=grid d='M%.1f %dV%d'/><text x=%.1f y=%d>%.8g</text>\n", x,
                TOP, BOTTOM, x, BOTTOM + 18, value);
    }
    for (int i = 0; i <= chart->latency.step_count; i++) {
        double value = i * chart->latency.step, y = place(chart->latency, value, BOTTOM, TOP);
        fprintf(chart->file,
                "<path class=grid d='M%d %.1fH%d'/><text class=y x=%d y=%.1f>%.8g</text>\n", LEFT,
                y, RIGHT, LEFT - 8, y + 4, value);
    }
    fprintf(chart->file, "<text x=%d y=%d>Output tokens a second</text>\n", (LEFT + RIGHT) / 2,
            HEIGHT - 8);
}

/* False if the run has no such figure, as when all its requests failed. */
static bool locate(const struct chart *chart, size_t run, const char *key, double *x, double *y)
{
    const json_t *result = json_array_get(chart->results, run);
    *x = place(chart->throughput, number_in(result, THROUGHPUT_KEY), LEFT, RIGHT);
    *y = place(chart->latency, number_in(result, key), BOTTOM, TOP);
    return isfinite(*x) && isfinite(*y);
}

static void write_line(const struct chart *chart, const struct series *series, const char *key,
                       bool is_tail)
{
    FILE *file = chart->file;
    double x, y;
    fprintf(file, "<g class='c%u%s'><polyline points='", series->colour, is_tail ? " tail" : "");
    for (size_t run = series->first; run < series->end; run++)
        if (locate(chart, run, key, &x, &y)) fprintf(file, "%.1f,%.1f ", x, y);
    fputs("'/>\n", file);
    for (size_t run = series->first; run < series->end; run++) {
        if (!locate(chart, run, key, &x, &y)) continue;
        const json_t *result = json_array_get(chart->results, run);
        fprintf(file, "<circle cx=%.1f cy=%.1f r=%d><title>", x, y, is_tail ? 3 : 4);
        write_text(result_name(result), file);
        fprintf(file, ": %.1f tokens/s, %.1f ms</title></circle>\n",
                number_in(result, THROUGHPUT_KEY), number_in(result, key));
        double clients = number_in(result, "max_concurrency");
        if (!is_tail && !isnan(clients))
            fprintf(file, "<text x=%.1f y=%.1f>%.0f</text>\n", x + 8, y + 16, clients);
    }
    fputs("</g>\n", file);
}

static void write_chart(const json_t *results, const char *title, enum metric metric, FILE *file)
{
    char median[MAX_KEY_BYTES], tail[MAX_KEY_BYTES];
    result_key(median, "median", metric);
    result_percentile_key(tail, REPORTED_PERCENTILE, metric);
    struct chart chart = {results, fit_axis(largest(results, THROUGHPUT_KEY)),
                          fit_axis(fmax(largest(results, median), largest(results, tail))), file};
    fprintf(file, "<figure><h2>%s (ms)</h2>\n<svg viewBox='0 0 %d %d' role=img aria-label='%s'>\n",
            title, WIDTH, HEIGHT, title);
    write_axes(&chart);
    for (struct series series = {0}; next_series(results, &series);) {
        write_line(&chart, &series, tail, true);
        write_line(&chart, &series, median, false);
    }
    fputs("</svg></figure>\n", file);
}

static void write_row(const json_t *result, unsigned colour, FILE *file)
{
    fprintf(file, "<tr><th class=c%u>", colour);
    write_text(result_name(result), file);
    if (json_is_true(json_object_get(result, "interrupted"))) fputs(" (interrupted)", file);
    fputs("<td>", file);
    write_text(field_text(result, "model_id"), file);
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++) {
        double figure = number_in(result, COLUMNS[i].key);
        if (isnan(figure))
            fputs("<td>&ndash;", file);
        else
            fprintf(file, "<td>%.*f", COLUMNS[i].decimals, figure);
    }
    fputc('\n', file);
}

static void write_table(const json_t *results, FILE *file)
{
    fputs("<div class=table><table>\n<tr><th>Server<th>Model", file);
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        fprintf(file, "<th>%s", COLUMNS[i].title);
    fputc('\n', file);
    for (struct series series = {0}; next_series(results, &series);)
        for (size_t run = series.first; run < series.end; run++)
            write_row(json_array_get(results, run), series.colour, file);
    fputs("</table></div>\n", file);
}

void report_write(const json_t *results, FILE *file)
{
    fputs(OPENING, file);
    fputs("<p>", file);
    for (struct series series = {0}; next_series(results, &series);) {
        fprintf(file, "<b class=c%u>&#9679;&nbsp;", series.colour);
        write_text(name_at(results, series.first), file);
        fputs("</b>\n", file);
    }
    fputs("</p>\n<div class=charts>\n", file);
    for (size_t i = 0; i < COUNT_OF(CHARTS); i++)
        write_chart(results, CHARTS[i].title, CHARTS[i].metric, file);
    fputs("</div>\n", file);
    write_table(results, file);
    fputs("</html>\n", file);
}
