/* The environment variables that huggingface_hub reads, with its defaults. */
#pragma once

#include "base/error.h"

enum { SETTING_BYTES = 1024 };

struct hub_settings {
    char endpoint[SETTING_BYTES]; /* with no slash at the end */
    char cache[SETTING_BYTES];
    char token[SETTING_BYTES]; /* "" if there is none; never printed */
    const char *ca_bundle;     /* NULL for the system's certificates */
    long stall_timeout_s;
    bool offline;
};

/* `cache`, unless it is NULL, stands in for HF_HUB_CACHE. */
MUST_USE bool hub_settings_read(struct hub_settings *settings, const char *cache,
                                struct error *error);
