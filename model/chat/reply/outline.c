#include "model/chat/reply/outline.h"

struct outline {
    const struct reply_plan *plan;
    const json_t *answer_schema;
    struct grammar_builder *builder;
    struct outline_fault *fault;
    bool has_failed;
};

static bool is_strict(const json_t *function)
{
    return json_is_true(json_object_get(function, "strict"));
}

static bool restricts_calls(const struct reply_plan *plan)
{
    if (reply_plan_calls(plan) == CALLS_NONE) return false;
    if (plan->limits_names) return true;
    const char *name;
    json_t *function;
    json_object_foreach(plan->functions, name, function) if (is_strict(function)) return true;
    return false;
}

bool outline_is_needed(const struct reply_plan *plan)
{
    return plan->answers_in_json || plan->must_call || restricts_calls(plan);
}

/* Each of these adds one edge, and returns the new point at its end. */

static uint32_t then_text(struct outline *outline, uint32_t from, const char *text)
{
    uint32_t to = grammar_add_point(outline->builder);
    grammar_add_text(outline->builder, from, text_of(text), to);
    return to;
}

static uint32_t then_marker(struct outline *outline, uint32_t from, enum marker_kind kind)
{
    uint32_t to = grammar_add_point(outline->builder);
    grammar_add_marker(outline->builder, from, &outline->plan->form->markers[kind], to);
    return to;
}

static uint32_t then_prose(struct outline *outline, uint32_t from, struct prose prose)
{
    uint32_t to = grammar_add_point(outline->builder);
    grammar_add_prose(outline->builder, from, &prose, to);
    return to;
}

static uint32_t then_prose_until(struct outline *outline, uint32_t from, enum marker_kind kind)
{
    return then_prose(outline, from, (struct prose){.until = &outline->plan->form->markers[kind]});
}

static uint32_t then_json(struct outline *outline, uint32_t from, const json_t *schema,
                          bool must_be_object)
{
    uint32_t to = grammar_add_point(outline->builder);
    outline->has_failed =
        outline->has_failed || !grammar_add_json(outline->builder, from, schema, must_be_object, to,
                                                 &outline->fault->error);
    return to;
}

static uint32_t then_arguments(struct outline *outline, uint32_t from, const char *name,
                               const json_t *function)
{
    if (outline->has_failed) return from;
    const json_t *schema = json_object_get(function, "parameters");
    json_t *no_parameters = json_pack("{sb}", "additionalProperties", false);
    if (!json_is_object(schema)) schema = no_parameters;
    if (!outline->plan->must_call && !is_strict(function)) schema = json_true();
    if (!schema) outline->has_failed = !FAIL_NO_MEMORY(&outline->fault->error);
    uint32_t to = then_json(outline, from, schema, true);
    json_decref(no_parameters);
    if (outline->has_failed) {
        error_prefix(&outline->fault->error, "the parameters of %s", name);
        outline->fault->is_in_tools = true;
    }
    return to;
}

static void join(struct outline *outline, uint32_t from, uint32_t to)
{
    grammar_add_text(outline->builder, from, text_of(""), to);
}

static bool may_answer_in_prose(const struct reply_plan *plan)
{
    return !plan->must_call && !plan->answers_in_json;
}

static void add_json_answer(struct outline *outline, uint32_t from)
{
    if (outline->plan->answers_in_json && !outline->plan->must_call)
        grammar_allow_end(outline->builder,
                          then_json(outline, from, outline->answer_schema, false));
}

/* Tags, and bare calls */

/* Function names need no escaping: see the API's check of them. */
static uint32_t then_call_object(struct outline *outline, uint32_t from, const char *arguments_key)
{
    uint32_t at_name = then_text(outline, from, "{\"name\": \"");
    uint32_t after_arguments = grammar_add_point(outline->builder);
    const char *name;
    json_t *function;
    json_object_foreach(outline->plan->functions, name, function)
    {
        uint32_t point = then_text(outline, then_text(outline, at_name, name), arguments_key);
        join(outline, then_arguments(outline, point, name, function), after_arguments);
    }
    return then_text(outline, after_arguments, "}");
}

static void add_tagged_calls(struct outline *outline, uint32_t answer)
{
    const struct reply_plan *plan = outline->plan;
    struct prose prose = {.until = &plan->form->markers[MARKER_TOOL_CALL], .may_end = true};
    uint32_t call = may_answer_in_prose(plan) ? then_prose(outline, answer, prose)
                                              : then_marker(outline, answer, MARKER_TOOL_CALL);
    uint32_t point =
        then_call_object(outline, then_text(outline, call, "\n"), "\", \"arguments\": ");
    point = then_marker(outline, then_text(outline, point, "\n"), MARKER_TOOL_CALL_END);
    grammar_allow_end(outline->builder, point);
    if (may_answer_in_prose(plan))
        join(outline, point, answer);
    else
        join(outline, then_marker(outline, then_text(outline, point, "\n"), MARKER_TOOL_CALL),
             call);
}

/* Nothing marks a bare call, so no answer may begin as one does. */
static void add_bare_call(struct outline *outline, uint32_t answer)
{
    const struct reply_form *form = outline->plan->form;
    uint32_t call = then_text(outline, answer, "");
    if (form->markers[MARKER_PYTHON_TAG].text.length > 0)
        join(outline, then_marker(outline, answer, MARKER_PYTHON_TAG), call);
    grammar_allow_end(outline->builder, then_call_object(outline, call, "\", \"parameters\": "));
    const char *not_first = form->has_think_tags ? "<{ \t\n\v\f\r" : "{ \t\n\v\f\r";
    if (may_answer_in_prose(outline->plan))
        then_prose(outline, answer, (struct prose){.not_first = not_first, .may_end = true});
}

/* Such an answer could be read as a call that no schema had checked. */
static bool answer_could_pass_for_call(const struct reply_plan *plan, const json_t *schema)
{
    if (reply_plan_calls(plan) != CALLS_BARE || plan->must_call || !restricts_calls(plan))
        return false;
    const json_t *properties = json_object_get(schema, "properties");
    return plan->answers_in_json &&
           (!json_is_false(json_object_get(schema, "additionalProperties")) ||
            json_object_get(properties, "parameters") || json_object_get(properties, "arguments"));
}

static void draw_tagged(struct outline *outline)
{
    const struct reply_plan *plan = outline->plan;
    uint32_t answer = grammar_add_point(outline->builder);
    if (plan->start != REPLY_STARTS_IN_REASONING) join(outline, GRAMMAR_START, answer);
    if (plan->form->has_think_tags && plan->start != REPLY_STARTS_IN_ANSWER) {
        uint32_t reasoning = plan->start == REPLY_STARTS_IN_REASONING
                                 ? GRAMMAR_START
                                 : then_marker(outline, GRAMMAR_START, MARKER_THINK);
        grammar_add_space(outline->builder, then_prose_until(outline, reasoning, MARKER_THINK_END),
                          answer);
    }
    add_json_answer(outline, answer);
    if (reply_plan_calls(plan) == CALLS_TAGGED) add_tagged_calls(outline, answer);
    if (reply_plan_calls(plan) == CALLS_BARE) add_bare_call(outline, answer);
}

/* Harmony */

static uint32_t then_json_header(struct outline *outline, uint32_t from)
{
    uint32_t point = then_text(outline, from, " ");
    join(outline, from, point);
    point = then_text(outline, then_marker(outline, point, MARKER_CONSTRAIN), "json");
    return then_marker(outline, point, MARKER_MESSAGE);
}

/* A message of free text, up to the name of the next one's channel. */
static uint32_t then_harmony_aside(struct outline *outline, uint32_t from, const char *channel)
{
    uint32_t point = then_marker(outline, then_text(outline, from, channel), MARKER_MESSAGE);
    point = then_marker(outline, then_prose_until(outline, point, MARKER_END), MARKER_START);
    return then_marker(outline, then_text(outline, point, "assistant"), MARKER_CHANNEL);
}

static void add_harmony_answer(struct outline *outline, uint32_t channel)
{
    uint32_t named = then_text(outline, channel, "final");
    uint32_t body = then_marker(outline, named, MARKER_MESSAGE);
    join(outline, then_json_header(outline, named), body);
    struct prose prose = {.until = &outline->plan->form->markers[MARKER_END], .may_end = true};
    if (may_answer_in_prose(outline->plan))
        grammar_allow_end(outline->builder, then_prose(outline, body, prose));
    add_json_answer(outline, body);
}

static void add_harmony_calls(struct outline *outline, uint32_t channel)
{
    uint32_t at_name = then_text(outline, channel, "commentary to=functions.");
    const char *name;
    json_t *function;
    json_object_foreach(outline->plan->functions, name, function)
    {
        uint32_t body = then_json_header(outline, then_text(outline, at_name, name));
        grammar_allow_end(outline->builder, then_arguments(outline, body, name, function));
    }
}

static void draw_harmony(struct outline *outline)
{
    const struct reply_plan *plan = outline->plan;
    uint32_t first = then_marker(outline, GRAMMAR_START, MARKER_CHANNEL);
    uint32_t channel = then_harmony_aside(outline, first, "analysis");
    join(outline, first, channel);
    if (may_answer_in_prose(plan))
        join(outline, then_harmony_aside(outline, channel, "commentary"), first);
    if (!plan->must_call) add_harmony_answer(outline, channel);
    if (plan->functions) add_harmony_calls(outline, channel);
}

struct grammar *outline_draw(const struct reply_plan *plan, const json_t *answer_schema,
                             const struct lexicon *lexicon, struct outline_fault *fault)
{
    fault->is_in_tools = !plan->answers_in_json;
    if (answer_could_pass_for_call(plan, answer_schema)) {
        error_set(&fault->error, "this model's answer could not be told from a call to a strict "
                                 "tool: give a schema with additionalProperties false, and no "
                                 "property named parameters or arguments");
        return NULL;
    }
    struct outline outline = {plan, answer_schema, grammar_begin(lexicon), fault, false};
    if (!outline.builder) {
        (void)FAIL_NO_MEMORY(&fault->error);
        return NULL;
    }
    if (reply_form_is_harmony(plan->form))
        draw_harmony(&outline);
    else
        draw_tagged(&outline);
    if (!outline.has_failed) return grammar_finish(outline.builder, &fault->error);
    grammar_abandon(outline.builder);
    return NULL;
}
