#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/renderer.h"

struct scope *scope_open(struct job *job, struct scope *outer)
{
    return JOB_NEW(job, struct scope, .outer = outer);
}

static struct binding *find_binding(struct job *job, const struct scope *scope,
                                    const struct symbol *symbol)
{
    enum { BINDINGS_PER_STEP = 4 };
    struct binding *binding = scope->bindings;
    size_t passed = 0;
    for (; binding && binding->symbol != symbol; binding = binding->next)
        passed++;
    job_spend(job, 1 + passed / BINDINGS_PER_STEP);
    return binding;
}

struct value scope_get(struct renderer *renderer, const struct scope *scope,
                       const struct symbol *symbol)
{
    for (; scope; scope = scope->outer) {
        const struct binding *binding = find_binding(renderer->job, scope, symbol);
        if (binding) return binding->value;
    }
    return renderer->globals[symbol->index];
}

void scope_set(struct renderer *renderer, struct scope *scope, const struct symbol *symbol,
               struct value value)
{
    if (!scope) {
        renderer->globals[symbol->index] = value;
        return;
    }
    struct binding *binding = find_binding(renderer->job, scope, symbol);
    if (binding)
        binding->value = value;
    else
        scope->bindings = JOB_NEW(renderer->job, struct binding, symbol, value, scope->bindings);
}

static void unpack(struct renderer *renderer, struct scope *scope, const struct node *tuple,
                   struct value value)
{
    struct value items = list_of(renderer->job, value);
    const struct node *target = tuple->operands;
    size_t index = 0;
    for (; target && index < items.length; target = target->next)
        scope_assign(renderer, scope, target, list_item(items, index++));
    if (target || index < items.length)
        job_fail(renderer->job, "too %s values to unpack", target ? "few" : "many");
}

void scope_assign(struct renderer *renderer, struct scope *scope, const struct node *target,
                  struct value value)
{
    struct job *job = renderer->job;
    job_descend(job);
    if (target->kind == NODE_NAME) {
        scope_set(renderer, scope, target->symbol, value);
    } else if (target->kind == NODE_TUPLE) {
        unpack(renderer, scope, target, value);
    } else {
        struct value holder = scope_get(renderer, scope, target->subject->symbol);
        value_expect(job, holder, KIND_NAMESPACE, "set an attribute of");
        namespace_put(job, holder.attributes, target->value, value);
    }
    job_ascend(job);
}
