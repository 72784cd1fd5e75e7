#include "model/chat/jinja/builtin.h"

#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/print.h"

enum { TABLES_MAX = 6, SEARCH_STEPS = 8 };

static const struct {
    const char *noun;
    const struct builtin *tables[TABLES_MAX];
} roles[] = {
    [ROLE_FILTER] = {"filter",
                     {jinja_case_filters, jinja_text_filters, jinja_split_filters,
                      jinja_list_filters, jinja_number_filters, jinja_json_filters}},
    [ROLE_TEST] = {"test", {jinja_tests}},
    [ROLE_METHOD] = {"method",
                     {jinja_case_methods, jinja_text_methods, jinja_split_methods,
                      jinja_collection_methods}},
    [ROLE_FUNCTION] = {"function", {jinja_functions}},
};

const struct builtin *builtin_find(struct job *job, enum builtin_role role, struct text name)
{
    job_spend(job, SEARCH_STEPS);
    for (size_t i = 0; name.length > 0 && i < TABLES_MAX && roles[role].tables[i]; i++)
        for (const struct builtin *row = roles[role].tables[i]; row->name; row++)
            if (row->name[0] == name.data[0] && text_equal(text_of(row->name), name)) return row;
    return NULL;
}

const struct builtin *builtin_require(struct job *job, enum builtin_role role, struct text name)
{
    const struct builtin *builtin = builtin_find(job, role, name);
    if (!builtin) job_fail(job, "the %s '%.*s' is not supported", roles[role].noun, SHOWN(name));
    return builtin;
}

static size_t parameter_position(struct job *job, const struct builtin *builtin, struct text name)
{
    for (size_t i = 0; i < PARAMETERS_MAX && builtin->parameters[i]; i++)
        if (text_equal(text_of(builtin->parameters[i]), name)) return i;
    job_fail(job, "'%s' takes no argument '%.*s'", builtin->name, SHOWN(name));
}

static void bind_arguments(struct job *job, const struct builtin *builtin, struct call *call)
{
    for (size_t i = 0; i < PARAMETERS_MAX; i++)
        call->arguments[i] = value_of_kind(KIND_ABSENT);
    for (size_t i = 0; i < call->positional.length; i++) {
        if (i >= PARAMETERS_MAX || !builtin->parameters[i])
            job_fail(job, "too many arguments for '%s'", builtin->name);
        call->arguments[i] = list_item(call->positional, i);
    }
    for (size_t i = 0; i < call->keywords.length; i++) {
        const struct entry *keyword = &call->keywords.entries[i];
        size_t position = parameter_position(job, builtin, value_text(keyword->key));
        if (position < call->positional.length)
            job_fail(job, "'%s' got '%s' twice", builtin->name, builtin->parameters[position]);
        call->arguments[position] = keyword->value;
    }
    for (size_t i = 0; i < builtin->required; i++)
        if (call->arguments[i].kind == KIND_ABSENT)
            job_fail(job, "'%s' needs the argument '%s'", builtin->name, builtin->parameters[i]);
}

struct value builtin_call(struct job *job, const struct builtin *builtin, struct call *call)
{
    if (!builtin->run) job_fail(job, "chat templates cannot use '%s'", builtin->name);
    job_descend(job);
    if (!builtin->is_variadic) bind_arguments(job, builtin, call);
    if (builtin->takes_text) call->subject = value_to_string(job, call->subject);
    call->variant = builtin->variant;
    struct value result = builtin->run(job, call);
    job_ascend(job);
    return result;
}
