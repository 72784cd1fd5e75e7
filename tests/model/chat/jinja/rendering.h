/* Renders templates for the tests, which fail if one does not compile. */
#pragma once

#include "model/chat/jinja/jinja.h"
#include "tests/support/errors.h"

/* The variables of assert_renders() and assert_fails(). */
#define SAMPLE_VARIABLES                                                                           \
    "{\"s\": \"héllo wörld\", \"n\": 7, \"nul\": \"a\\u0000b\", \"null\": null,"                 \
    " \"xs\": [3, 1, 2], \"d\": {\"b\": 1, \"A\": [true, null], \"c\": \"x\"},"                    \
    " \"people\": [{\"name\": \"bo\", \"age\": 30}, {\"name\": \"Cy\"},"                           \
    " {\"name\": \"al\", \"age\": 4}]}"

struct outcome {
    enum jinja_result result;
    struct marked_text out; /* the caller frees it */
    struct error error;
};

json_t *parse_variables(const char *json);
struct outcome render_input(const char *source, const struct jinja_input *input);
struct outcome render_with(const char *source, const json_t *variables);
/* Each of these two frees the outcome. */
void assert_wrote(struct outcome outcome, const char *expected);
void assert_stopped(struct outcome outcome, enum jinja_result result, const char *message_part);

void assert_renders(const char *source, const char *expected);
void assert_fails(const char *source, const char *message_part);
void assert_does_not_compile(const char *source, const char *message_part);
