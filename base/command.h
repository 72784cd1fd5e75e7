/* A command's options as one table, which drives parsing, the environment, defaults and help. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "base/error.h"

/* How a value is written, and the type of the member that it goes to. */
enum option_kind {
    OPTION_STRING,   /* const char * */
    OPTION_CHOICE,   /* const char *: one of the words in `placeholder` */
    OPTION_SWITCH,   /* bool: --NAME, --no-NAME, or with "=true" or "=false" */
    OPTION_NAMES,    /* struct name_list */
    OPTION_KEYS,     /* up to `add_key`: each value is one key, commas and all */
    OPTION_COUNT,    /* uint32_t: 12, 1k or 1K */
    OPTION_BYTES,    /* uint64_t: the same */
    OPTION_FRACTION, /* double */
    OPTION_SECONDS,  /* uint64_t, in milliseconds */
};

struct option_spec {
    const char *name, *placeholder;
    enum option_kind kind;
    size_t offset; /* in the command's struct of options */
    /* Parsed like any value. Where it is "auto", that word or -1 leaves a number at zero. */
    const char *default_value;
    double minimum, maximum; /* of a number */
    const char *help;
};

/* A flag of another program, which sets nothing here. With no objection any value is accepted.
 * Otherwise only the harmless ones are, and a switch that is turned off. */
struct foreign_flag {
    const char *name;
    const char *short_name;      /* NULL, or one such as "-tp" */
    enum option_kind kind;       /* OPTION_STRING or OPTION_SWITCH */
    const char *harmless_values; /* NULL, or words with '|' between them */
    const char *objection;
};

struct command {
    const char *name;
    const struct option_spec *specs; /* ends with an entry that has no name */
    bool takes_operand;          /* a bare argument is the value of the first option, a string */
    const char *variable_prefix; /* with "SLUICE_", --max-stops is also SLUICE_MAX_STOPS */
    const char *key_variable;    /* where else a key is looked for */
    bool (*add_key)(void *member, const char *key, struct error *error);
    const struct foreign_flag *foreign_flags; /* NULL, or ends with an entry that has no name */
    size_t foreign_names_offset;              /* of a struct name_list: those that were accepted */
};

/* Each option comes from `arguments`, else from its variable in `environment`, else from its
 * default; with none of them its member is left as it is. Both lists end with NULL, and strings
 * are borrowed from them. */
MUST_USE bool command_parse(const struct command *command, void *options, char *const *arguments,
                            char *const *environment, struct error *error);

/* Overwrites the keys in `arguments`, which other users of the machine can list. */
void command_hide_keys(const struct command *command, char **arguments);

void command_print_options(const struct command *command, FILE *file);
