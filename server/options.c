#include "server/options.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "server/option_table.h"

enum {
    MAX_NAME_BYTES = 64,
    BUFFERED_PER_LARGEST = 4, /* how many of the largest bodies or replies fit by default */
};

static bool parse_choice(const struct option_spec *spec, const char *value, struct error *error)
{
    for (const char *word = spec->placeholder; *word;) {
        size_t length = strcspn(word, "|");
        if (text_equal((struct text){word, length}, text_of(value))) return true;
        word += length + (word[length] == '|');
    }
    return FAIL(error, "'%s' is not one of %s", value, spec->placeholder);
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
    if (strcmp(spec->default_value, "auto") == 0 &&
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

static bool set_option(struct options *options, const struct option_spec *spec, const char *value,
                       struct error *error)
{
    void *member = (char *)options + spec->offset;
    if (!*value) return FAIL(error, "needs a value");
    if (spec->kind == OPTION_SWITCH) return parse_switch(value, member, error);
    if (spec->kind == OPTION_NAMES) return add_names(member, value, error);
    if (spec->kind == OPTION_KEYS) return api_keys_add(member, value, error);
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
static const struct option_spec *find_option(const char *argument)
{
    const struct option_spec *spec = OPTION_SPECS;
    while (spec->name && !names_option(argument, spec))
        spec++;
    return spec;
}

/* Reads the option at `*cursor` with its values, and moves past them. */
static bool read_option(struct options *options, char *const **cursor, struct error *error)
{
    const char *argument = *(*cursor)++;
    const struct option_spec *spec = find_option(argument);
    const char *equals = strchrnul(argument, '=');
    if (!spec->name)
        return FAIL(error, "unknown option %.*s (see sluice --help)", (int)(equals - argument),
                    argument);
    const char *value = "";
    if (*equals)
        value = equals + 1;
    else if (spec->kind == OPTION_SWITCH)
        value = is_negated(argument, spec) ? "false" : "true";
    else if (is_value(**cursor))
        value = *(*cursor)++;
    bool ok = set_option(options, spec, value, error);
    bool is_list = spec->kind == OPTION_NAMES || spec->kind == OPTION_KEYS;
    while (ok && is_list && !*equals && is_value(**cursor))
        ok = set_option(options, spec, *(*cursor)++, error);
    if (!ok) error_prefix(error, "--%s", spec->name);
    return ok;
}

static bool read_arguments(struct options *options, char *const *arguments, struct error *error)
{
    const char *model = NULL;
    while (*arguments) {
        if (!is_value(*arguments)) {
            if (!read_option(options, &arguments, error)) return false;
        } else if (model) {
            if (options->api.keys.count > 0) /* either may be a key that has gone astray */
                return FAIL(error, "unexpected argument after the model");
            return FAIL(error, "unexpected argument '%s' after the model '%s'", *arguments, model);
        } else {
            model = *arguments++;
        }
    }
    if (model && options->model) return FAIL(error, "give either MODEL or --model, not both");
    if (model) options->model = model;
    return true;
}

static bool was_given(const struct options *options, const struct option_spec *spec,
                      char *const *arguments)
{
    if (spec->offset == offsetof(struct options, model)) return options->model != NULL;
    while (*arguments && !names_option(*arguments, spec))
        arguments++;
    return *arguments != NULL;
}

static void spell_variable(const struct option_spec *spec, char variable[MAX_NAME_BYTES])
{
    snprintf(variable, MAX_NAME_BYTES, "SLUICE_%s", spec->name);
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

static bool read_fallback(struct options *options, const struct option_spec *spec,
                          char *const *environment, struct error *error)
{
    char variable[MAX_NAME_BYTES];
    spell_variable(spec, variable);
    if (spec->kind == OPTION_KEYS && !find_variable(environment, variable))
        snprintf(variable, sizeof variable, "VLLM_API_KEY");
    const char *value = find_variable(environment, variable);
    if (!value) value = spec->default_value;
    if (!value || set_option(options, spec, value, error)) return true;
    error_prefix(error, "%s", variable);
    return false;
}

static bool derive_the_rest(struct options *options, struct error *error)
{
    if (!options->model) return FAIL(error, "name a model: sluice serve MODEL");
    options->engine.dummy_weights = strcmp(options->load_format, "dummy") == 0;
    options->engine.no_prefix_caching = !options->enable_prefix_caching;
    options->api.ignores_model_defaults = strcmp(options->generation_config, "vllm") == 0;
    struct name_list *names = &options->api.model_names;
    if (names->count == 0) names->names[names->count++] = text_of(options->model);

    struct http_limits *http = &options->http;
    uint64_t *max_reply_bytes = &options->api.limits.max_reply_bytes;
    if (http->max_buffered_bytes == 0)
        http->max_buffered_bytes =
            BUFFERED_PER_LARGEST * MAX(http->max_body_bytes, *max_reply_bytes);
    /* What could never fit is refused for its size, and not told to try again. */
    http->max_body_bytes = MIN(http->max_body_bytes, http->max_buffered_bytes);
    *max_reply_bytes = MIN(*max_reply_bytes, http->max_buffered_bytes);
    return true;
}

bool options_parse(struct options *options, char *const *arguments, char *const *environment,
                   struct error *error)
{
    *options = (struct options){0};
    if (!read_arguments(options, arguments, error)) return false;
    for (const struct option_spec *spec = OPTION_SPECS; spec->name; spec++)
        if (!was_given(options, spec, arguments) &&
            !read_fallback(options, spec, environment, error))
            return false;
    return derive_the_rest(options, error);
}

void options_hide_keys(char **arguments)
{
    bool is_key = false;
    for (; *arguments; arguments++) {
        char *value = *arguments;
        if (!is_value(value)) {
            is_key = find_option(value)->kind == OPTION_KEYS;
            value = strchrnul(value, '=');
        }
        bool ends_the_list = value != *arguments && *value == '=';
        if (is_key) memset(value, 0, strlen(value));
        if (ends_the_list) is_key = false;
    }
}

void options_print_help(FILE *file)
{
    fputs("Usage: sluice serve MODEL [OPTION]...\n"
          "       sluice --help | --version\n\n"
          "Serves MODEL, a folder or a Hugging Face name, over an OpenAI-compatible API.\n\n",
          file);
    for (const struct option_spec *spec = OPTION_SPECS; spec->name; spec++) {
        fprintf(file, "  --%s %s", spec->name, spec->placeholder);
        if (spec->default_value) fprintf(file, " (default: %s)", spec->default_value);
        fprintf(file, "\n      %s\n", spec->help);
    }
    fputs("\nEach option is also read from a variable: SLUICE_MAX_MODEL_LEN for --max-model-len.\n"
          "Counts and sizes take a suffix: 1k is 1000 and 1K is 1024; likewise m, g and t.\n",
          file);
}
