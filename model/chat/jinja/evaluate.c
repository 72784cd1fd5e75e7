/* Expressions. */
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/renderer.h"

typedef struct value evaluator(struct renderer *, struct scope *, const struct node *);

static struct value evaluate_constant(struct renderer *renderer, struct scope *scope,
                                      const struct node *node)
{
    (void)renderer, (void)scope;
    return node->value;
}

static struct value evaluate_name(struct renderer *renderer, struct scope *scope,
                                  const struct node *node)
{
    return scope_get(renderer, scope, node->symbol);
}

static struct value evaluate_list(struct renderer *renderer, struct scope *scope,
                                  const struct node *node)
{
    struct value list = value_of_kind(node->kind == NODE_LIST ? KIND_LIST : KIND_TUPLE);
    for (const struct node *item = node->operands; item; item = item->next)
        list_append(renderer->job, &list, renderer_evaluate(renderer, scope, item));
    return list;
}

static struct value evaluate_dict(struct renderer *renderer, struct scope *scope,
                                  const struct node *node)
{
    struct value dict = value_of_kind(KIND_DICT);
    for (const struct node *entry = node->operands; entry; entry = entry->next->next) {
        struct value key = renderer_evaluate(renderer, scope, entry);
        dict_put(renderer->job, &dict, key, renderer_evaluate(renderer, scope, entry->next));
    }
    return dict;
}

static struct value evaluate_attribute(struct renderer *renderer, struct scope *scope,
                                       const struct node *node)
{
    struct value subject = renderer_evaluate(renderer, scope, node->subject);
    if (subject.kind == KIND_LOOP)
        return renderer_loop_attribute(renderer, subject.loop, value_text(node->value));
    return value_attribute(renderer->job, subject, node->value, node->builtin);
}

static struct value evaluate_subscript(struct renderer *renderer, struct scope *scope,
                                       const struct node *node)
{
    struct value subject = renderer_evaluate(renderer, scope, node->subject);
    struct value key = renderer_evaluate(renderer, scope, node->operands);
    if (subject.kind == KIND_LOOP && key.kind == KIND_STRING)
        return renderer_loop_attribute(renderer, subject.loop, value_text(key));
    return value_subscript(renderer->job, subject, key);
}

static struct value evaluate_slice(struct renderer *renderer, struct scope *scope,
                                   const struct node *node)
{
    struct value subject = renderer_evaluate(renderer, scope, node->subject);
    struct value start = renderer_evaluate(renderer, scope, node->operands);
    struct value stop = renderer_evaluate(renderer, scope, node->operands->next);
    struct value step = renderer_evaluate(renderer, scope, node->operands->next->next);
    return value_slice(renderer->job, subject, start, stop, step);
}

static void evaluate_arguments(struct renderer *renderer, struct scope *scope,
                               const struct node *node, struct call *call)
{
    call->positional = value_of_kind(KIND_TUPLE);
    call->keywords = value_of_kind(KIND_DICT);
    for (const struct node *argument = node->operands; argument; argument = argument->next) {
        if (argument->kind == NODE_KEYWORD)
            dict_put(renderer->job, &call->keywords, value_string(argument->symbol->name, false),
                     renderer_evaluate(renderer, scope, argument->subject));
        else
            list_append(renderer->job, &call->positional,
                        renderer_evaluate(renderer, scope, argument));
    }
}

static struct value call_macro(struct renderer *renderer, struct value macro,
                               const struct call *call)
{
    struct job *job = renderer->job;
    struct scope *scope = scope_open(job, macro.scope);
    size_t position = 0, keywords_used = 0;
    for (const struct node *parameter = macro.macro->operands; parameter;
         parameter = parameter->next) {
        struct value name = value_string(parameter->symbol->name, false), argument;
        const struct value *keyword = dict_find(job, call->keywords, name);
        if (position < call->positional.length) {
            argument = list_item(call->positional, position++);
        } else if (keyword) {
            argument = *keyword;
            keywords_used++;
        } else {
            argument = renderer_evaluate(renderer, scope, parameter->subject);
        }
        scope_set(renderer, scope, parameter->symbol, argument);
    }
    if (position < call->positional.length || keywords_used < call->keywords.length)
        job_fail(job, "the macro '%.*s' got an argument that it does not take",
                 SHOWN(value_text(macro.macro->value)));
    return renderer_capture(renderer, scope, macro.macro->body);
}

static struct value evaluate_call(struct renderer *renderer, struct scope *scope,
                                  const struct node *node)
{
    struct value callee = renderer_evaluate(renderer, scope, node->subject);
    struct call call;
    call.subject = value_of_kind(KIND_ABSENT);
    evaluate_arguments(renderer, scope, node, &call);
    if (callee.kind == KIND_MACRO) return call_macro(renderer, callee, &call);
    const struct builtin *method = node->subject->builtin;
    if (method && !method->run) return builtin_call(renderer->job, method, &call); /* refuses */
    value_expect(renderer->job, callee, KIND_BUILTIN, "call");
    if (callee.self) call.subject = *callee.self;
    return builtin_call(renderer->job, callee.builtin, &call);
}

static struct value evaluate_filter(struct renderer *renderer, struct scope *scope,
                                    const struct node *node)
{
    struct call call;
    call.subject = renderer_evaluate(renderer, scope, node->subject);
    evaluate_arguments(renderer, scope, node, &call);
    return builtin_call(renderer->job, node->builtin, &call);
}

static struct value evaluate_not(struct renderer *renderer, struct scope *scope,
                                 const struct node *node)
{
    return value_boolean(!value_is_true(renderer_evaluate(renderer, scope, node->subject)));
}

static struct value evaluate_sign(struct renderer *renderer, struct scope *scope,
                                  const struct node *node)
{
    struct value number = renderer_evaluate(renderer, scope, node->subject);
    value_expect(renderer->job, number, KINDS_NUMBER, "put a sign on");
    return value_calculate(renderer->job, OPERATION_MULTIPLY, number, node->value);
}

static struct value evaluate_logic(struct renderer *renderer, struct scope *scope,
                                   const struct node *node)
{
    struct value left = renderer_evaluate(renderer, scope, node->subject);
    if (value_is_true(left) == (node->kind == NODE_OR)) return left;
    return renderer_evaluate(renderer, scope, node->operands);
}

static struct value evaluate_arithmetic(struct renderer *renderer, struct scope *scope,
                                        const struct node *node)
{
    struct value left = renderer_evaluate(renderer, scope, node->subject);
    struct value right = renderer_evaluate(renderer, scope, node->operands);
    return value_calculate(renderer->job, node->operation, left, right);
}

static struct value evaluate_comparison(struct renderer *renderer, struct scope *scope,
                                        const struct node *node)
{
    struct value left = renderer_evaluate(renderer, scope, node->subject);
    for (const struct node *link = node->operands; link; link = link->next) {
        struct value right = renderer_evaluate(renderer, scope, link->subject);
        if (!value_compare(renderer->job, link->operation, left, right))
            return value_boolean(false);
        left = right;
    }
    return value_boolean(true);
}

static struct value evaluate_choice(struct renderer *renderer, struct scope *scope,
                                    const struct node *node)
{
    bool holds = value_is_true(renderer_evaluate(renderer, scope, node->condition));
    return renderer_evaluate(renderer, scope, holds ? node->subject : node->otherwise);
}

static struct value evaluate_capture(struct renderer *renderer, struct scope *scope,
                                     const struct node *node)
{
    return renderer_capture(renderer, scope_open(renderer->job, scope), node->body);
}

static struct value evaluate_macro(struct renderer *renderer, struct scope *scope,
                                   const struct node *node)
{
    (void)renderer;
    return (struct value){.kind = KIND_MACRO, .macro = node, .scope = scope};
}

struct value renderer_evaluate(struct renderer *renderer, struct scope *scope,
                               const struct node *node)
{
    static evaluator *const evaluators[] = {
        [NODE_CONSTANT] = evaluate_constant,
        [NODE_NAME] = evaluate_name,
        [NODE_LIST] = evaluate_list,
        [NODE_TUPLE] = evaluate_list,
        [NODE_DICT] = evaluate_dict,
        [NODE_ATTRIBUTE] = evaluate_attribute,
        [NODE_SUBSCRIPT] = evaluate_subscript,
        [NODE_SLICE] = evaluate_slice,
        [NODE_CALL] = evaluate_call,
        [NODE_FILTER] = evaluate_filter,
        [NODE_NOT] = evaluate_not,
        [NODE_SIGN] = evaluate_sign,
        [NODE_AND] = evaluate_logic,
        [NODE_OR] = evaluate_logic,
        [NODE_ARITHMETIC] = evaluate_arithmetic,
        [NODE_COMPARISON] = evaluate_comparison,
        [NODE_CHOICE] = evaluate_choice,
        [NODE_CAPTURE] = evaluate_capture,
        [NODE_MACRO] = evaluate_macro,
    };
    struct job *job = renderer->job;
    unsigned outer_line = job->line;
    job->line = node->line;
    job_descend(job);
    struct value value = evaluators[node->kind](renderer, scope, node);
    job_ascend(job);
    job->line = outer_line;
    return value;
}
