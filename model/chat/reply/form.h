/* How a model marks reasoning and tool calls, and what one request asks of its reply. */
#pragma once

#include "base/marked_text.h"
#include "model/grammar/grammar.h"

enum call_form {
    CALLS_NONE,
    CALLS_TAGGED, /* <tool_call>{"name": ..., "arguments": ...}</tool_call>, as in Qwen */
    CALLS_BARE,   /* the reply is {"name": ..., "parameters": ...}, as in Llama 3 */
    CALLS_HARMONY,
};

enum marker_kind {
    MARKER_THINK,
    MARKER_THINK_END,
    MARKER_TOOL_CALL,
    MARKER_TOOL_CALL_END,
    MARKER_PYTHON_TAG, /* which Llama may put before a bare call */
    /* Harmony's. */
    MARKER_START,
    MARKER_CHANNEL,
    MARKER_CONSTRAIN,
    MARKER_MESSAGE,
    MARKER_END,
    MARKER_CALL,
    MARKER_RETURN,
    MARKER_COUNT,
};

/* A zeroed one is that of a model that only writes text. */
struct reply_form {
    enum call_form calls;
    bool has_think_tags;
    struct marker markers[MARKER_COUNT]; /* the text is empty in those that it does not use */
};

/* Judges by the tokenizer, and by the Jinja that renders conversations with tools. */
struct reply_form reply_form_of(const struct tokenizer *tokenizer, struct text template);
/* For people: "harmony". */
const char *reply_form_name(const struct reply_form *form);

enum reply_start {
    REPLY_STARTS_FRESH,
    REPLY_STARTS_IN_REASONING,
    REPLY_STARTS_IN_ANSWER,
};

/* Where the prompt leaves the model. Only the template's own markers count. */
enum reply_start reply_start_after(const struct reply_form *form, const struct marked_text *prompt,
                                   bool continues_message);

struct reply_plan {
    const struct reply_form *form;
    enum reply_start start;
    /* NULL if nothing may be called. Otherwise it maps the name of each function that may be to its
     * definition. */
    json_t *functions;
    bool must_call, allows_one_call;
    bool limits_names; /* the prompt shows more functions than those */
    bool answers_in_json;
    bool has_grammar;
};

/* A model with no form of its own can still be made to write a bare call. */
static inline enum call_form reply_plan_calls(const struct reply_plan *plan)
{
    if (!plan->functions) return CALLS_NONE;
    return plan->form->calls == CALLS_NONE && plan->must_call ? CALLS_BARE : plan->form->calls;
}

static inline bool reply_form_is_harmony(const struct reply_form *form)
{
    return form->calls == CALLS_HARMONY;
}
