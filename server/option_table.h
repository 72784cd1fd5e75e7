/* Every option of `sluice serve`, as data. */
#pragma once

#include <stddef.h>

/* How a value is written, and the type of the member that it goes to. */
enum option_kind {
    OPTION_STRING,   /* const char * */
    OPTION_CHOICE,   /* const char *: one of the words in `placeholder` */
    OPTION_SWITCH,   /* bool: --NAME, --no-NAME, or with "=true" or "=false" */
    OPTION_NAMES,    /* struct name_list */
    OPTION_KEYS,     /* struct api_keys: each value is one key, commas and all */
    OPTION_COUNT,    /* uint32_t: 12, 1k or 1K */
    OPTION_BYTES,    /* uint64_t: the same */
    OPTION_FRACTION, /* double */
    OPTION_SECONDS,  /* uint64_t, in milliseconds */
};

struct option_spec {
    const char *name, *placeholder;
    enum option_kind kind;
    size_t offset; /* in struct options */
    /* Parsed like any value. Where it is "auto", that word or -1 leaves a number at zero. */
    const char *default_value;
    double minimum, maximum; /* of a number */
    const char *help;
};

/* Ends with an entry that has no name. */
extern const struct option_spec OPTION_SPECS[];
