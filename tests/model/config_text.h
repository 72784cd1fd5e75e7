/* Configurations written in a test's source, with ' for ". */
#pragma once

#include "model/config.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

/* Reads a Llama config with `members` added. Where a key comes twice, the last one counts. */
static inline bool try_read(const char *folder, const char *members, struct model_config *config,
                            struct error *error)
{
    char text[1024];
    snprintf(text, sizeof text, "{'model_type': 'llama'%s%s}", *members ? ", " : "", members);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    file_write_string(folder, "config.json", text);
    return config_read(config, folder, error);
}

static inline struct model_config read_config(const char *folder, const char *members)
{
    struct model_config config;
    struct error error;
    if (!try_read(folder, members, &config, &error)) fail_msg("%s", error.message);
    return config;
}

/* Each case is a config's members and a part of the error that it must get. */
static inline void assert_all_refused(const char *folder, const char *const cases[][2],
                                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct model_config config;
        struct error error;
        if (try_read(folder, cases[i][0], &config, &error)) fail_msg("took %s", cases[i][0]);
        assert_error_names(&error, "/config.json: ");
        assert_error_names(&error, cases[i][1]);
    }
}
