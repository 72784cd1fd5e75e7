/* Statements, and where their output goes. */
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/print.h"
#include "model/chat/jinja/renderer.h"

static void write_out(struct renderer *renderer, struct value string)
{
    struct job *job = renderer->job;
    if (string.length > renderer->max_bytes - renderer->written_bytes) {
        error_set(job->error, "the prompt is longer than %zu bytes", renderer->max_bytes);
        job_stop(job, JINJA_TOO_LONG);
    }
    renderer->written_bytes += string.length;
    for (size_t start = 0, end; start < string.length; start = end) {
        end = string_run_end(string, start);
        job_spend_bytes(job, end - start);
        marked_text_append(renderer->out, value_text(string_part(string, start, end)),
                           string_is_quoted_at(string, start));
    }
    if (marked_text_failed(renderer->out)) job_out_of_memory(job);
}

static void write_captured(struct job *job, struct capture *capture, struct value string)
{
    if (string.length == 0) return;
    const char *bytes = capture->string.bytes;
    capture->string = string_concatenate(job, capture->string, string);
    if (capture->string.bytes != bytes) job_note_change(job, capture->birth);
}

static void execute_output(struct renderer *renderer, struct scope *scope, const struct node *node)
{
    struct value string =
        value_to_string(renderer->job, renderer_evaluate(renderer, scope, node->subject));
    if (renderer->capture)
        write_captured(renderer->job, renderer->capture, string);
    else
        write_out(renderer, string);
}

static enum flow execute_if(struct renderer *renderer, struct scope *scope, const struct node *node)
{
    for (const struct node *branch = node->operands; branch; branch = branch->next)
        if (!branch->condition ||
            value_is_true(renderer_evaluate(renderer, scope, branch->condition)))
            return renderer_execute(renderer, scope, branch->body);
    return FLOW_ONWARD;
}

static enum flow execute_one(struct renderer *renderer, struct scope *scope,
                             const struct node *node)
{
    switch (node->kind) {
    case NODE_IF:
        return execute_if(renderer, scope, node);
    case NODE_FOR:
        return renderer_loop(renderer, scope, node);
    case NODE_BREAK:
        return FLOW_BREAK;
    case NODE_CONTINUE:
        return FLOW_CONTINUE;
    case NODE_SET:
        scope_assign(renderer, scope, node->target,
                     renderer_evaluate(renderer, scope, node->subject));
        return FLOW_ONWARD;
    default:
        execute_output(renderer, scope, node);
        return FLOW_ONWARD;
    }
}

enum flow renderer_execute(struct renderer *renderer, struct scope *scope, const struct node *first)
{
    enum flow flow = FLOW_ONWARD;
    job_descend(renderer->job);
    for (const struct node *node = first; node && flow == FLOW_ONWARD; node = node->next) {
        renderer->job->line = node->line;
        flow = execute_one(renderer, scope, node);
    }
    job_ascend(renderer->job);
    return flow;
}

struct value renderer_capture(struct renderer *renderer, struct scope *scope,
                              const struct node *first)
{
    struct capture capture = {value_literal(""), renderer->job->regions_begun};
    struct capture *outer = renderer->capture;
    renderer->capture = &capture;
    renderer_execute(renderer, scope, first);
    renderer->capture = outer;
    return capture.string;
}
