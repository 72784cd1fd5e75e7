/* Times a template for tools/bench_templates.py. Standard input is the JSON [source, variables].
 * Prints the least seconds of processor time to render it, then on the next line the result. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/chat/jinja/jinja.h"

enum { ROUNDS = 5 };

static double processor_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool time_template(const struct jinja_template *template, const json_t *variables,
                          struct error *error)
{
    struct jinja_input input = {variables, .now = time(NULL), .max_bytes = SIZE_MAX};
    struct marked_text out = {0};
    double least_seconds = 0;
    bool ok = true;
    for (int round = 0; ok && round < ROUNDS; round++) {
        marked_text_free(&out);
        double start = processor_seconds();
        ok = jinja_render(template, &input, &out, error) == JINJA_OK;
        double seconds = processor_seconds() - start;
        if (round == 0 || seconds < least_seconds) least_seconds = seconds;
    }
    printf("%.9f\n", least_seconds);
    fwrite(buffer_text(&out.bytes).data, 1, out.bytes.length, stdout);
    marked_text_free(&out);
    return ok;
}

int main(void)
{
    struct error error = {"usage: template_bench < [source, variables]"};
    json_t *input = json_loadf(stdin, 0, NULL);
    const char *source = json_string_value(json_array_get(input, 0));
    struct jinja_template *template = source ? jinja_compile(text_of(source), &error) : NULL;
    bool ok = template && time_template(template, json_array_get(input, 1), &error);
    if (!ok) fprintf(stderr, "%s\n", error.message);
    jinja_free(template);
    json_decref(input);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
