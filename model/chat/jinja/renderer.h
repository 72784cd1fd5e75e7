/* Walks a template's syntax tree. */
#pragma once

#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/syntax.h"

struct binding {
    const struct symbol *symbol;
    struct value value;
    struct binding *next;
};

/* The variables of one turn of a loop, one call of a macro, or one captured block. A NULL scope is
 * the top level. */
struct scope {
    struct scope *outer;
    struct binding *bindings;
};

/* Collects what a macro or block writes. */
struct capture {
    struct value string;
    uint64_t birth; /* for job_note_change() */
};

struct renderer {
    struct job *job;
    struct value *globals;   /* by the index of their symbol */
    struct capture *capture; /* NULL while writing to `out` */
    struct marked_text *out;
    size_t max_bytes, written_bytes;
};

enum flow { FLOW_ONWARD, FLOW_BREAK, FLOW_CONTINUE };

/* scope.c */
struct scope *scope_open(struct job *job, struct scope *outer);
struct value scope_get(struct renderer *renderer, const struct scope *scope,
                       const struct symbol *symbol);
void scope_set(struct renderer *renderer, struct scope *scope, const struct symbol *symbol,
               struct value value);
/* `target` is a name, a namespace's attribute, or a tuple of targets. */
void scope_assign(struct renderer *renderer, struct scope *scope, const struct node *target,
                  struct value value);

/* evaluate.c */
struct value renderer_evaluate(struct renderer *renderer, struct scope *scope,
                               const struct node *node);

/* execute.c: runs `first` and the statements after it. */
enum flow renderer_execute(struct renderer *renderer, struct scope *scope,
                           const struct node *first);
/* Returns what the statements write. */
struct value renderer_capture(struct renderer *renderer, struct scope *scope,
                              const struct node *first);

/* loop.c */
enum flow renderer_loop(struct renderer *renderer, struct scope *scope, const struct node *node);
struct value renderer_loop_attribute(struct renderer *renderer, struct loop *loop,
                                     struct text name);
