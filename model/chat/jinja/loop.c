/* `for`, and its variable `loop`. As in Jinja, a loop's condition is asked of an item only when
 * the loop gets there or looks ahead, so it sees what earlier turns did to a namespace. */
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/renderer.h"

#define NOT_KNOWN SIZE_MAX

struct loop {
    const struct node *node;
    struct scope *scope; /* around the statement */
    struct value items;  /* before the condition is applied */
    size_t turn;         /* from 0 */
    size_t turn_count;   /* or NOT_KNOWN */
    /* Positions in `items`. The next is their count if there is none, or NOT_KNOWN. */
    size_t previous, current, next;
};

static bool is_kept(struct renderer *renderer, const struct loop *loop, size_t position)
{
    if (!loop->node->condition) return true;
    job_descend(renderer->job);
    struct job_region region = job_begin_region(renderer->job);
    struct scope *scope = scope_open(renderer->job, loop->scope);
    scope_assign(renderer, scope, loop->node->target, list_item(loop->items, position));
    bool holds = value_is_true(renderer_evaluate(renderer, scope, loop->node->condition));
    job_end_region(renderer->job, &region);
    job_ascend(renderer->job);
    return holds;
}

static size_t first_kept(struct renderer *renderer, const struct loop *loop, size_t position)
{
    while (position < loop->items.length && !is_kept(renderer, loop, position))
        position++;
    return MIN(position, loop->items.length);
}

static size_t next_position(struct renderer *renderer, struct loop *loop)
{
    if (loop->next == NOT_KNOWN) loop->next = first_kept(renderer, loop, loop->current + 1);
    return loop->next;
}

static int64_t count_turns(struct renderer *renderer, struct loop *loop)
{
    if (loop->turn_count == NOT_KNOWN) {
        size_t count = loop->turn + 1;
        for (size_t position = next_position(renderer, loop); position < loop->items.length;
             count++)
            position = first_kept(renderer, loop, position + 1);
        loop->turn_count = count;
    }
    return (int64_t)loop->turn_count;
}

static struct value item_at(const struct loop *loop, size_t position, struct text name)
{
    return position < loop->items.length ? list_item(loop->items, position) : value_undefined(name);
}

struct value renderer_loop_attribute(struct renderer *renderer, struct loop *loop, struct text name)
{
    int64_t turn = (int64_t)loop->turn;
    if (text_equal(name, text_of("index0"))) return value_integer(turn);
    if (text_equal(name, text_of("index"))) return value_integer(turn + 1);
    if (text_equal(name, text_of("first"))) return value_boolean(turn == 0);
    if (text_equal(name, text_of("last")))
        return value_boolean(next_position(renderer, loop) == loop->items.length);
    if (text_equal(name, text_of("previtem"))) return item_at(loop, loop->previous, name);
    if (text_equal(name, text_of("nextitem")))
        return item_at(loop, next_position(renderer, loop), name);
    if (text_equal(name, text_of("length"))) return value_integer(count_turns(renderer, loop));
    if (text_equal(name, text_of("revindex")))
        return value_integer(count_turns(renderer, loop) - turn);
    if (text_equal(name, text_of("revindex0")))
        return value_integer(count_turns(renderer, loop) - turn - 1);
    if (text_equal(name, text_of("depth"))) return value_integer(1);
    if (text_equal(name, text_of("depth0"))) return value_integer(0);
    return value_undefined(name);
}

static enum flow take_turn(struct renderer *renderer, struct loop *loop)
{
    struct job_region region = job_begin_region(renderer->job);
    struct scope *scope = scope_open(renderer->job, loop->scope);
    scope_set(renderer, scope, loop->node->symbol, (struct value){.kind = KIND_LOOP, .loop = loop});
    scope_assign(renderer, scope, loop->node->target, list_item(loop->items, loop->current));
    enum flow flow = renderer_execute(renderer, scope, loop->node->body);
    job_end_region(renderer->job, &region);
    return flow;
}

enum flow renderer_loop(struct renderer *renderer, struct scope *scope, const struct node *node)
{
    struct job *job = renderer->job;
    struct value items = list_of(job, renderer_evaluate(renderer, scope, node->subject));
    /* In the arena, since a namespace may keep `loop` after the loop has ended. */
    struct loop *loop = JOB_NEW(job, struct loop, node, scope, items, .current = NOT_KNOWN,
                                .turn_count = node->condition ? NOT_KNOWN : items.length);
    loop->next = first_kept(renderer, loop, 0);
    bool has_finished_a_turn = false; /* in Jinja, one that was cut short does not count */
    for (size_t turn = 0; next_position(renderer, loop) < items.length; turn++) {
        loop->turn = turn;
        loop->previous = loop->current;
        loop->current = loop->next;
        loop->next = NOT_KNOWN;
        enum flow flow = take_turn(renderer, loop);
        if (flow == FLOW_BREAK) break;
        has_finished_a_turn |= flow == FLOW_ONWARD;
    }
    if (has_finished_a_turn || !node->otherwise) return FLOW_ONWARD;
    return renderer_execute(renderer, scope_open(job, scope), node->otherwise);
}
