/* The values of a template, which behave as Python's do. They are small, passed by copy, and point
 * into a job's arena, the template or the variables. Only a namespace changes once it is made. */
#pragma once

#include "model/chat/jinja/job.h"

/* One bit each, so that a set of kinds is a mask. */
enum kind {
    KIND_ABSENT = 0, /* an argument that was not given; templates never see one */
    KIND_UNDEFINED = 1 << 0,
    KIND_NONE = 1 << 1,
    KIND_BOOLEAN = 1 << 2,
    KIND_INTEGER = 1 << 3,
    KIND_LONG_INTEGER = 1 << 4, /* past 64 bits: its digits, good only for printing */
    KIND_FLOAT = 1 << 5,
    KIND_STRING = 1 << 6,
    KIND_LIST = 1 << 7,
    KIND_TUPLE = 1 << 8,
    KIND_RANGE = 1 << 9,
    KIND_VIEW = 1 << 10,      /* from a dict's keys(), values() or items() */
    KIND_GENERATOR = 1 << 11, /* from map, select and the like: always true, and has no length */
    KIND_DICT = 1 << 12,
    KIND_NAMESPACE = 1 << 13,
    KIND_LOOP = 1 << 14,
    KIND_MACRO = 1 << 15,
    KIND_BUILTIN = 1 << 16, /* a function, or a method with its subject */

    KINDS_WHOLE = KIND_BOOLEAN | KIND_INTEGER,
    KINDS_NUMBER = KINDS_WHOLE | KIND_FLOAT,
    KINDS_ARRAY = KIND_LIST | KIND_TUPLE,
    KINDS_INDEXED = KINDS_ARRAY | KIND_RANGE,
    KINDS_LISTED = KINDS_INDEXED | KIND_VIEW | KIND_GENERATOR, /* what list_item() reads */
    KINDS_ITERABLE = KINDS_LISTED | KIND_STRING | KIND_DICT | KIND_UNDEFINED,
    KINDS_ANY = 2 * KIND_BUILTIN - 1,
    KINDS_KEY = KINDS_ANY & ~(KIND_LIST | KIND_DICT),
};

/* Room that strings, or lists, share. The one that ends at `used` may grow in place, since no other
 * sees what lies past its own end. That keeps `ns.text = ns.text + more` linear. */
struct store {
    size_t used, capacity; /* in bytes or items */
    char data[];           /* items; or `capacity` bytes and then a mark for each, 1 if quoted */
};

struct value {
    enum kind kind;
    bool is_quoted;   /* comes from the request; a string with a store has marks instead */
    bool is_markup;   /* a string that went through `safe`: `+` escapes its other operand */
    bool is_reversed; /* a list whose `items` are read from the back */
    size_t length;    /* in bytes, items or entries */
    union {
        int64_t integer; /* also a boolean, and the start of a range */
        double real;
        const char *bytes; /* also a long integer, and the name of what is undefined */
        const struct value *items;
        struct entry *entries;
        struct attributes *attributes;
        struct loop *loop;
        const struct node *macro;
        const struct builtin *builtin;
    };
    union {
        struct store *store;        /* of a string or list, or NULL */
        int64_t step;               /* of a range */
        const char *view_name;      /* such as "dict_keys" */
        const struct value *sorted; /* NULL, or a dict's positions in the order of their keys */
        struct scope *scope;        /* where a macro was defined */
        const struct value *self;   /* a method's subject, or NULL */
    };
};

struct entry {
    struct value key, value;
};

/* A namespace. */
struct attributes {
    struct value dict;
    uint64_t birth; /* for job_note_change() */
};

static inline struct value value_of_kind(enum kind kind)
{
    return (struct value){.kind = kind};
}

static inline struct value value_boolean(bool truth)
{
    return (struct value){.kind = KIND_BOOLEAN, .integer = truth};
}

static inline struct value value_integer(int64_t integer)
{
    return (struct value){.kind = KIND_INTEGER, .integer = integer};
}

static inline struct value value_float(double real)
{
    return (struct value){.kind = KIND_FLOAT, .real = real};
}

/* Borrows `text`. */
static inline struct value value_string(struct text text, bool is_quoted)
{
    return (struct value){
        .kind = KIND_STRING, .is_quoted = is_quoted, .length = text.length, .bytes = text.data};
}

static inline struct value value_literal(const char *string)
{
    return value_string(text_of(string), false);
}

static inline struct value value_undefined(struct text name)
{
    return (struct value){.kind = KIND_UNDEFINED, .length = name.length, .bytes = name.data};
}

static inline struct text value_text(struct value string)
{
    return (struct text){string.bytes, string.length};
}

static inline double value_real(struct value number)
{
    return number.kind == KIND_FLOAT ? number.real : (double)number.integer;
}

/* Whether an optional argument has a value other than None. */
static inline bool value_is_given(struct value argument)
{
    return argument.kind != KIND_ABSENT && argument.kind != KIND_NONE;
}

bool value_is_true(struct value value);
/* Python's name for the type. */
const char *value_type_name(struct value value);
/* Fails with "cannot ACTION a value of type T", or with the name of what is undefined. */
_Noreturn void value_refuse(struct job *job, struct value value, const char *action);
/* Returns `value` if it is of one of the kinds, and refuses it if not. */
struct value value_expect(struct job *job, struct value value, unsigned kinds, const char *action);
/* An integer argument, or `fallback` if it is not given. */
int64_t value_integer_or(struct job *job, struct value argument, int64_t fallback);
/* Python's len(): strings are counted in characters. */
size_t value_length(struct job *job, struct value value);
