/* The two kinds of job, and their bounds. */
#include "model/chat/jinja/jinja.h"

#include "model/chat/jinja/parser.h"
#include "model/chat/jinja/renderer.h"
#include "model/chat/jinja/variables.h"

enum {
    SOURCE_BYTES_MAX = 1 << 20,
    COMPILE_DEPTH_MAX = 100,
    COMPILE_STEPS_MAX = 20 * 1000 * 1000,
    COMPILE_BYTES_MAX = 128 << 20,

    /* A rendering's bounds grow with its variables, so that no real conversation meets them. */
    RENDER_DEPTH_MAX = 1000,
    STEPS_BASE = 4 * 1000 * 1000,
    STEPS_PER_BYTE = 8,
    STEPS_PER_VALUE = 64,
    /* Some published templates scan all messages for each message. */
    STEPS_PER_PAIR_OF_VALUES = 4,
    PAIRED_VALUES_MAX = 8000,
    MEMORY_BASE_BYTES = 32 << 20,
    MEMORY_PER_BYTE = 24,
    MEMORY_PER_VALUE = 256,
};

struct compilation {
    struct text source;
    struct jinja_template *template;
};

static void compile(struct job *job, void *context)
{
    struct compilation *compilation = context;
    if (compilation->source.length > SOURCE_BYTES_MAX)
        job_fail(job, "the template is longer than %d bytes", SOURCE_BYTES_MAX);
    compilation->template = parser_template(job, compilation->source);
    compilation->template->memory = job->chunk;
}

struct jinja_template *jinja_compile(struct text source, struct error *error)
{
    struct job job = {error, COMPILE_STEPS_MAX, COMPILE_BYTES_MAX, .depth_left = COMPILE_DEPTH_MAX};
    struct compilation compilation = {.source = source};
    if (job_run(&job, compile, &compilation) != JINJA_OK) job_free_chunks(job.chunk);
    return compilation.template;
}

void jinja_free(struct jinja_template *template)
{
    if (template) job_free_chunks(template->memory);
}

struct rendering {
    const struct jinja_template *template;
    const struct jinja_input *input;
    struct marked_text *out;
};

static void set_bounds(struct job *job, const struct variables *variables)
{
    uint64_t bytes = variables->string_bytes, values = variables->value_count;
    uint64_t paired = MIN(values, PAIRED_VALUES_MAX);
    job->steps_left = STEPS_BASE + STEPS_PER_BYTE * bytes + STEPS_PER_VALUE * values +
                      STEPS_PER_PAIR_OF_VALUES * paired * paired;
    job->bytes_left = MEMORY_BASE_BYTES + MEMORY_PER_BYTE * bytes + MEMORY_PER_VALUE * values;
}

static void render(struct job *job, void *context)
{
    const struct rendering *rendering = context;
    struct variables variables = variables_import(job, rendering->template, rendering->input);
    set_bounds(job, &variables);
    struct renderer renderer = {job, variables.globals, .out = rendering->out,
                                .max_bytes = rendering->input->max_bytes};
    renderer_execute(&renderer, NULL, rendering->template->body);
}

enum jinja_result jinja_render(const struct jinja_template *template,
                               const struct jinja_input *input, struct marked_text *out,
                               struct error *error)
{
    /* Until the variables are measured only depth is bounded: reading them is linear. */
    struct job job = {error, UINT64_MAX, SIZE_MAX / 4, RENDER_DEPTH_MAX, .now = input->now};
    struct rendering rendering = {template, input, out};
    enum jinja_result result = job_run(&job, render, &rendering);
    job_free_chunks(job.chunk);
    return result;
}
