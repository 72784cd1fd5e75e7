/* What a chat model is to be prompted with, whichever API it came in. It borrows everything. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <time.h>

/* A prompt repeats a name with each result. */
enum { MAX_FUNCTION_NAME_BYTES = 256 };

enum prompt_ending {
    PROMPT_OPENS_REPLY,
    PROMPT_ENDS_AFTER_MESSAGES,
    PROMPT_CONTINUES_LAST_MESSAGE, /* it stops where the content of that message does */
};

struct conversation {
    /* A list, not empty, of objects with:
     *   role               "system", "developer", "user", "assistant" or "tool"
     *   content            a string, which may be empty
     *   name               optional string; in a tool's message, its call's function if known
     *   tool_call_id       optional string, in a tool's message
     *   reasoning_content  optional string, not empty, in an assistant's message
     *   tool_calls         optional list, not empty, in an assistant's message, of
     *                      {"id", "type": "function", "function": {"name", "arguments"}}
     * `arguments` is a string, as the client has it: most often a JSON object, but maybe empty or
     * cut short. */
    const json_t *messages;
    /* NULL, or a list, not empty, of {"type": "function", "function": {"name", ...}} as the client
     * wrote them. `description` is a string and `parameters` an object, where they are present. */
    const json_t *tools;
    /* NULL, or {"name", "description", "schema"}, each optional, which the answer must follow. */
    const json_t *answer_format;
    /* NULL, or "none", "minimal", "low", "medium", "high", "xhigh" or "max". */
    const char *reasoning_effort;
    const json_t *template_variables; /* NULL, or an object; it wins over `reasoning_effort` */
    enum prompt_ending ending;
    time_t now;
};
