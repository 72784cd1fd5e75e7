/* A compiled template. Nothing in it changes once it is made. */
#pragma once

#include "model/chat/jinja/operators.h"

/* A variable's name. There is one for each spelling, so names are compared by address. */
struct symbol {
    struct text name;
    size_t index;                   /* counts from 0 */
    const struct builtin *function; /* that has this name, or NULL */
    bool is_assigned;               /* anywhere in the template */
    unsigned first_call_line;       /* 0 if it is never called */
    struct symbol *next;
};

/* Each with the fields that it uses. */
enum node_kind {
    NODE_CONSTANT,   /* value */
    NODE_NAME,       /* symbol */
    NODE_LIST,       /* operands */
    NODE_TUPLE,      /* operands */
    NODE_DICT,       /* operands: a key, its value, and so on */
    NODE_ATTRIBUTE,  /* subject.value; builtin is the method of that name, or NULL */
    NODE_SUBSCRIPT,  /* subject[operands] */
    NODE_SLICE,      /* subject[operands], of which there are three */
    NODE_CALL,       /* subject(operands) */
    NODE_FILTER,     /* subject | builtin(operands); also a test */
    NODE_KEYWORD,    /* an argument or a macro's parameter: symbol=subject */
    NODE_NOT,        /* subject */
    NODE_SIGN,       /* subject times value, which is 1 or -1 */
    NODE_AND,        /* subject, operands */
    NODE_OR,         /* subject, operands */
    NODE_ARITHMETIC, /* subject operation operands */
    NODE_COMPARISON, /* subject, then operands, which are links */
    NODE_LINK,       /* of a chain of comparisons: operation subject */
    NODE_CHOICE,     /* subject if condition else otherwise */
    NODE_CAPTURE,    /* what body writes, as a string */
    NODE_MACRO,      /* value is its name; operands, body */

    NODE_OUTPUT, /* subject */
    NODE_SET,    /* target = subject */
    NODE_IF,     /* operands, which are branches */
    NODE_BRANCH, /* condition, or NULL for `else`; body */
    NODE_FOR,    /* for target in subject if condition: body, else otherwise; symbol is `loop` */
    NODE_BREAK,
    NODE_CONTINUE,
};

struct node {
    enum node_kind kind;
    unsigned line;
    struct node *next; /* statement or operand */
    struct node *subject, *operands, *condition, *body, *otherwise, *target;
    struct symbol *symbol;
    const struct builtin *builtin;
    enum operation operation;
    struct value value;
};

struct jinja_template {
    struct job_chunk *memory; /* holds all of it */
    struct node *body;
    struct symbol *symbols;
    size_t symbol_count;
};
