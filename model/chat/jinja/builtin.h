/* Filters, tests, methods and functions. Each file of them has a table that ends in a row without
 * a name. */
#pragma once

#include "model/chat/jinja/value.h"

enum builtin_role { ROLE_FILTER, ROLE_TEST, ROLE_METHOD, ROLE_FUNCTION };
enum { PARAMETERS_MAX = 4 };

struct call {
    struct value subject;    /* absent for a function */
    struct value positional; /* a tuple */
    struct value keywords;   /* a dict */
    /* Filled in by builtin_call(): */
    struct value arguments[PARAMETERS_MAX]; /* by parameter; absent if not given */
    unsigned variant;
};

struct builtin {
    const char *name;
    /* NULL for what published templates name in branches that are not taken, although transformers
     * does not offer it. That compiles, and fails when it is reached. */
    struct value (*run)(struct job *job, const struct call *call);
    const char *parameters[PARAMETERS_MAX];
    unsigned required; /* how many of the parameters */
    unsigned variant;  /* tells apart the rows that share a function */
    unsigned kinds;    /* that have this method */
    bool is_variadic;  /* reads `positional` and `keywords` itself */
    bool takes_text;   /* the subject is first made a string */
};

/* NULL if there is none. */
const struct builtin *builtin_find(struct job *job, enum builtin_role role, struct text name);
/* Fails, naming it, if there is none. */
const struct builtin *builtin_require(struct job *job, enum builtin_role role, struct text name);
struct value builtin_call(struct job *job, const struct builtin *builtin, struct call *call);

/* Which positional argument names another filter or test, as in map('upper'). */
struct delegation {
    size_t position;
    enum builtin_role role;
};
/* False if `filter` has no such argument. */
bool builtin_delegates(const struct builtin *filter, struct delegation *delegation);

extern const struct builtin jinja_case_filters[], jinja_case_methods[];
extern const struct builtin jinja_text_filters[], jinja_text_methods[];
extern const struct builtin jinja_split_filters[], jinja_split_methods[];
extern const struct builtin jinja_list_filters[], jinja_number_filters[], jinja_json_filters[];
extern const struct builtin jinja_collection_methods[], jinja_tests[], jinja_functions[];

/* Python's str.lower(). */
struct value string_to_lower(struct job *job, struct value string);
