#include "base/command.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/name_list.h"

enum { MAX_NAME_BYTES = 64 };

static bool parse_choice(const struct option_spec *spec, const char *value, struct error *error)
{
    return joined_names_have(spec->placeholder, '|', value) ||
           FAIL(error, "'%s' is not one of %s", value, spec->placeholder);
}

/* Commas separate names. vLLM writes some lists as JSON, whose brackets and quotes then do too. */
static bool add_names(struct name_list *list, const char *value, struct error *error)
{
    const char *separators = value[0] == '[' ? "[]\", " : ",";
    while (*(value += strspn(value, separators))) {
        if (list->count == MAX_NAMES) return FAIL(error, "more than %d names", MAX_NAMES);
        size_t length = strcspn(value, separators);
        list->names[list->count++] = (struct text){value, length};
        value += length;
    }
    return true;
}

/* As in vLLM, 1k is 1000 and 1K is 1024. Returns 0 for an unknown suffix. */
static double suffix_factor(const char *suffix)
{
    static const char LETTERS[] = "kmgt";
    const char *letter = strlen(suffix) == 1 ? strchr(LETTERS, tolower(*suffix)) : NULL;
    if (!letter) return 0;
    return pow(*suffix == *letter ? 1000 : 1024, (double)(letter - LETTERS + 1));
}

static bool parse_number(const struct option_spec *spec, const char *value, double *number,
                         struct error *error)
{
    *number = 0;
    if (spec->default_value && strcmp(spec->default_value, "auto") == 0 &&
        (strcmp(value, "auto") == 0 || strcmp(value, "-1") == 0))
        return true;
    bool is_whole = spec->kind == OPTION_COUNT || spec->kind == OPTION_BYTES;
    char *suffix;
    *number = strtod(value, &suffix);
    bool is_valid = suffix != value;
    if (*suffix) {
        is_valid &= is_whole && suffix_factor(suffix) != 0;
        *number = round(*number * suffix_factor(suffix));
    }
    if (!is_valid || (is_whole && *number != floor(*number)))
        return FAIL(error, "'%s' is not a %s", value,
                    is_whole ? "whole number such as 512, 8k or 2G" : "number");
    if (*number >= spec->minimum && *number <= spec->maximum) return true;
    return FAIL(error, "%s is not from %.16g to %.16g", value, spec->minimum, spec->maximum);
}

static bool parse_switch(const char *value, bool *is_on, struct error *error)
{
    *is_on = strcmp(value, "true") == 0;
    return *is_on || strcmp(value, "false") == 0 || FAIL(error, "'%s' is not true or false", value);
}

static bool set_option(const struct command *command, void *options, const struct option_spec *spec,
                       const char *value, struct error *error)
{
    void *member = (char *)options + spec->offset;
    if (!*value) return FAIL(error, "needs a value");
    if (spec->kind == OPTION_SWITCH) return parse_switch(value, member, error);
    if (spec->kind == OPTION_NAMES) return add_names(member, value, error);
    if (spec->kind == OPTION_KEYS) return command->add_key(member, value, error);
    if (spec->kind == OPTION_STRING || spec->kind == OPTION_CHOICE) {
        *(const char **)member = value;
        return spec->kind == OPTION_STRING || parse_choice(spec, value, error);
    }
    double number;
    if (!parse_number(spec, value, &number, error)) return false;
    if (spec->kind == OPTION_COUNT) *(uint32_t *)member = (uint32_t)number;
    if (spec->kind == OPTION_BYTES) *(uint64_t *)member = (uint64_t)number;
    if (spec->kind == OPTION_FRACTION) *(double *)member = number;
    if (spec->kind == OPTION_SECONDS) *(uint64_t *)member = (uint64_t)llround(number * 1000);
    return true;
}

static bool is_negated(const char *argument, const struct option_spec *spec)
{
    return spec->kind == OPTION_SWITCH && !strchr(argument, '=') &&
           (strncmp(argument, "--no-", strlen("--no-")) == 0 ||
            strncmp(argument, "--no_", strlen("--no_")) == 0);
}

/* Whether `argument` is "--NAME", "--NAME=VALUE" or a switch's "--no-NAME", with underscores
 * allowed for dashes. */
static bool names_option(const char *argument, const struct option_spec *spec)
{
    if (strncmp(argument, "--", 2) != 0) return false;
    argument += strlen(is_negated(argument, spec) ? "--no-" : "--");
    for (const char *name = spec->name; *name; name++, argument++)
        if (*argument != *name && !(*argument == '_' && *name == '-')) return false;
    return *argument == '\0' || *argument == '=';
}

static bool is_value(const char *argument)
{
    return argument && (argument[0] != '-' || isdigit((unsigned char)argument[1]));
}

/* The entry with no name, if `argument` is no option. */
static const struct option_spec *find_option(const struct command *command, const char *argument)
{
    const struct option_spec *spec = command->specs;
    while (spec->name && !names_option(argument, spec))
        spec++;
    return spec;
}

/* The option's first value, or "" if it has none. `*cursor` is just past `argument`. */
static const char *take_value(const struct option_spec *spec, const char *argument,
                              char *const **cursor)
{
    const char *equals = strchr(argument, '=');
    if (equals) return equals + 1;
    if (spec->kind == OPTION_SWITCH) return is_negated(argument, spec) ? "false" : "true";
    return is_value(**cursor) ? *(*cursor)++ : "";
}

/* Shows a value only where some are harmless, as any other may be a secret. */
static bool check_foreign_value(const struct foreign_flag *flag, const char *value,
                                struct error *error)
{
    bool is_on = true;
    if (flag->kind == OPTION_SWITCH && !parse_switch(value, &is_on, error)) return false;
    if (is_on && flag->objection && !flag->harmless_values)
        return FAIL(error, "not supported: %s", flag->objection);
    if (!*value) return FAIL(error, "needs a value");
    return !flag->harmless_values || joined_names_have(flag->harmless_values, '|', value) ||
           FAIL(error, "'%s' is not supported, only %s: %s", value, flag->harmless_values,
                flag->objection);
}

static bool read_foreign_flag(const struct command *command, void *options, const char *argument,
                              char *const **cursor, struct error *error)
{
    struct text written = {argument, strcspn(argument, "=")};
    char whole[MAX_NAME_BYTES]; /* "-cc" for "-cc.mode=3", which sets a part of it */
    snprintf(whole, sizeof whole, "%.*s", (int)strcspn(argument, "."), argument);
    for (const struct foreign_flag *flag = command->foreign_flags; flag && flag->name; flag++) {
        struct option_spec spec = {.name = flag->name, .kind = flag->kind};
        bool is_short = flag->short_name && text_equal((struct text){whole, strcspn(whole, "=")},
                                                       text_of(flag->short_name));
        if (!is_short && !names_option(whole, &spec)) continue;
        struct name_list *accepted = (void *)((char *)options + command->foreign_names_offset);
        if (check_foreign_value(flag, take_value(&spec, argument, cursor), error))
            return name_list_has(accepted, text_of(flag->name)) ||
                   add_names(accepted, flag->name, error);
        error_prefix(error, "--%s", flag->name);
        return false;
    }
    return FAIL(error, "unknown option %.*s (see sluice %s --help)", (int)written.length, argument,
                command->name);
}

/* Reads the option at `*cursor` with its values, and moves past them. */
static bool read_option(const struct command *command, void *options, char *const **cursor,
                        struct error *error)
{
    const char *argument = *(*cursor)++;
    const struct option_spec *spec = find_option(command, argument);
    if (!spec->name) return read_foreign_flag(command, options, argument, cursor, error);
    const char *value = take_value(spec, argument, cursor);
    bool ok = set_option(command, options, spec, value, error);
    bool is_list = spec->kind == OPTION_NAMES || spec->kind == OPTION_KEYS;
    while (ok && is_list && !strchr(argument, '=') && is_value(**cursor))
        ok = set_option(command, options, spec, *(*cursor)++, error);
    if (!ok) error_prefix(error, "--%s", spec->name);
    return ok;
}

static bool was_given(const struct option_spec *spec, char *const *arguments)
{
    while (*arguments && !names_option(*arguments, spec))
        arguments++;
    return *arguments != NULL;
}

static bool refuse_argument(const struct command *command, char *const *arguments,
                            const char *stray, struct error *error)
{
    const char *after = command->takes_operand ? " after the " : "";
    const char *operand = command->takes_operand ? command->specs->name : "";
    for (; *arguments; arguments++)
        if (find_option(command, *arguments)->kind == OPTION_KEYS) /* it may be one gone astray */
            return FAIL(error, "unexpected argument%s%s", after, operand);
    return FAIL(error, "unexpected argument '%s'%s%s", stray, after, operand);
}

static bool read_arguments(const struct command *command, void *options, char *const *arguments,
                           const char **operand, struct error *error)
{
    for (char *const *cursor = arguments; *cursor;) {
        if (!is_value(*cursor)) {
            if (!read_option(command, options, &cursor, error)) return false;
        } else if (*operand || !command->takes_operand) {
            return refuse_argument(command, arguments, *cursor, error);
        } else {
            *operand = *cursor++;
        }
    }
    const struct option_spec *first = command->specs;
    if (*operand && was_given(first, arguments))
        return FAIL(error, "give either %s or --%s, not both", first->placeholder, first->name);
    if (*operand) *(const char **)((char *)options + first->offset) = *operand;
    return true;
}

static void spell_variable(const struct command *command, const struct option_spec *spec,
                           char variable[MAX_NAME_BYTES])
{
    snprintf(variable, MAX_NAME_BYTES, "%s%s", command->variable_prefix, spec->name);
    for (char *letter = variable; *letter; letter++)
        *letter = *letter == '-' ? '_' : (char)toupper(*letter);
}

/* NULL if the variable is unset or empty. */
static const char *find_variable(char *const *environment, const char *variable)
{
    size_t length = strlen(variable);
    for (; *environment; environment++) {
        if (strncmp(*environment, variable, length) != 0 || (*environment)[length] != '=') continue;
        const char *value = *environment + length + 1;
        /* Kubernetes sets SLUICE_PORT=tcp://... in every pod near a service named sluice. */
        return *value && strncmp(value, "tcp://", strlen("tcp://")) != 0 ? value : NULL;
    }
    return NULL;
}

static bool read_fallback(const struct command *command, void *options,
                          const struct option_spec *spec, char *const *environment,
                          struct error *error)
{
    char variable[MAX_NAME_BYTES];
    spell_variable(command, spec, variable);
    if (spec->kind == OPTION_KEYS && !find_variable(environment, variable))
        snprintf(variable, sizeof variable, "%s", command->key_variable);
    const char *value = find_variable(environment, variable);
    if (!value) value = spec->default_value;
    if (!value || set_option(command, options, spec, value, error)) return true;
    error_prefix(error, "%s", variable);
    return false;
}

bool command_parse(const struct command *command, void *options, char *const *arguments,
                   char *const *environment, struct error *error)
{
    const char *operand = NULL;
    if (!read_arguments(command, options, arguments, &operand, error)) return false;
    for (const struct option_spec *spec = command->specs + (operand != NULL); spec->name; spec++)
        if (!was_given(spec, arguments) &&
            !read_fallback(command, options, spec, environment, error))
            return false;
    return true;
}

void command_hide_keys(const struct command *command, char **arguments)
{
    bool is_key = false;
    for (; *arguments; arguments++) {
        char *value = *arguments;
        if (!is_value(value)) {
            is_key = find_option(command, value)->kind == OPTION_KEYS;
            value = strchrnul(value, '=');
        }
        bool ends_the_list = value != *arguments && *value == '=';
        if (is_key) memset(value, 0, strlen(value));
        if (ends_the_list) is_key = false;
    }
}

void command_print_options(const struct command *command, FILE *file)
{
    for (const struct option_spec *spec = command->specs; spec->name; spec++) {
        fprintf(file, "  --%s %s", spec->name, spec->placeholder);
        if (spec->default_value) fprintf(file, " (default: %s)", spec->default_value);
        fprintf(file, "\n      %s\n", spec->help);
    }
}
