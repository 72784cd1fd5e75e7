#include "model/chat/template_probes.h"

#include "model/chat/template_messages.h"

enum { PROBE_PROMPT_BYTES_MAX = 1 << 20, PROBE_MESSAGES_MAX = 6, PROBE_MARKS_MAX = 4 };

#define TURN(role, content) "{\"role\": \"" role "\", \"content\": \"" content "\"}"
#define SYSTEM(content) TURN("system", content)
#define USER(content) TURN("user", content)
#define ASSISTANT(content) TURN("assistant", content)
#define CALL(id, arguments)                                                                        \
    "{\"id\": \"" id "\", \"function\": {\"name\": \"find\", \"arguments\": \"" arguments "\"}}"
#define CALL_WITH(id, value) CALL(id, "{\\\"key\\\": \\\"" value "\\\"}")
#define CALLS(calls) "{\"role\": \"assistant\", \"content\": \"\", \"tool_calls\": [" calls "]}"
#define RESULT(id)                                                                                 \
    "{\"role\": \"tool\", \"content\": \"mark0\", \"name\": \"find\", \"tool_call_id\": \"" id "\"}"
#define ONE_CALL(id) USER("u"), CALLS(CALL_WITH(id, "mark1")), RESULT(id)
#define ID "call00001"
#define OTHER_ID "call00002"

static const char TOOLS[] = "[{\"type\": \"function\", \"function\": {\"name\": \"find\", "
                            "\"description\": \"Finds.\", \"parameters\": "
                            "{\"type\": \"object\", \"properties\": {\"key\": {\"type\": "
                            "\"string\", \"description\": \"Key.\"}}, \"required\": [\"key\"]}}}]";

/* A template has `quirks` if it shows the marks, in order, with them but not without. */
struct probe {
    unsigned quirks;
    const char *messages[PROBE_MESSAGES_MAX];
    const char *marks[PROBE_MARKS_MAX];
};

/* Each is rendered with the quirks that those before it found. */
static const struct probe PROBES[] = {
    {QUIRK_OPENING_SYSTEM_AS_USER, {SYSTEM("mark1"), USER("u")}, {"mark1"}},
    {QUIRK_SYSTEM_NEEDS_USER_LAST, {SYSTEM("mark1"), USER("u"), ASSISTANT("a")}, {"mark1"}},
    {QUIRK_DEVELOPER_AS_SYSTEM, {TURN("developer", "mark1"), USER("u")}, {"mark1"}},
    {QUIRK_JOIN_OPENING_SYSTEM, {SYSTEM("mark1"), SYSTEM("mark2"), USER("u")}, {"mark1", "mark2"}},
    {QUIRK_LATER_SYSTEM_AS_USER,
     {USER("mark1"), SYSTEM("mark2"), ASSISTANT("mark3"), SYSTEM("mark4"), USER("u")},
     {"mark1", "mark2", "mark3", "mark4"}},
    {QUIRK_LONE_SYSTEM_AS_USER, {SYSTEM("mark1")}, {"mark1"}},
    {QUIRK_TURNS_ALTERNATE, {USER("mark1"), USER("mark2")}, {"mark1", "mark2"}},
    {QUIRK_TURNS_ALTERNATE,
     {USER("u"), ASSISTANT("mark1"), ASSISTANT("mark2"), USER("u")},
     {"mark1", "mark2"}},
    {QUIRK_TURNS_ALTERNATE, {ASSISTANT("mark1"), USER("mark2")}, {"mark1", "mark2"}},
    {QUIRK_ARGUMENTS_AS_TEXT, {ONE_CALL(ID)}, {"mark1"}},
    {QUIRK_NULL_BESIDE_CALLS, {ONE_CALL(ID)}, {"mark1"}},
    {QUIRK_ARGUMENTS_AS_TEXT | QUIRK_NULL_BESIDE_CALLS, {ONE_CALL(ID)}, {"mark1"}},
    {QUIRK_RESULTS_AS_USER, {ONE_CALL(ID)}, {"mark0"}},
    {QUIRK_CALLS_AS_TEXT, {ONE_CALL(ID)}, {"mark1"}},
    {QUIRK_CALLS_AS_TEXT | QUIRK_RESULTS_AS_USER, {ONE_CALL(ID)}, {"mark1", "mark0"}},
    {QUIRK_SHORT_CALL_IDS, {ONE_CALL("call_with_a_long_id")}, {"mark1"}},
    {QUIRK_NO_USER_AFTER_TOOL | QUIRK_TURNS_ALTERNATE,
     {ONE_CALL(ID), USER("mark2"), ASSISTANT("a"), USER("u")},
     {"mark1", "mark2"}},
    {QUIRK_ONE_CALL_A_MESSAGE,
     {USER("u"), CALLS(CALL_WITH(ID, "mark1") "," CALL_WITH(OTHER_ID, "mark2")), RESULT(ID),
      RESULT(OTHER_ID)},
     {"mark1", "mark2"}},
    {QUIRK_BAD_ARGUMENTS_AS_TEXT,
     {USER("u"), CALLS(CALL(ID, "{\\\"mark1\\\": ")), RESULT(ID)},
     {"{\"mark1\":"}},
};

static const char *find(struct text text, const char *part)
{
    return memmem(text.data, text.length, part, strlen(part));
}

static bool has_marks(struct text prompt, const struct probe *probe)
{
    for (size_t i = 0; i < PROBE_MARKS_MAX && probe->marks[i]; i++) {
        const char *found = find(prompt, probe->marks[i]);
        if (!found) return false;
        prompt = (struct text){found, prompt.length - (found - prompt.data)};
    }
    return true;
}

/* RENDER_REFUSED also stands for a prompt that lacks the marks. */
static enum render_result try_probe(const struct chat_template *template, const struct probe *probe,
                                    const json_t *tools)
{
    json_t *messages = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < PROBE_MESSAGES_MAX && probe->messages[i]; i++)
        ok = json_array_append_new(messages, json_loads(probe->messages[i], 0, NULL)) == 0;
    struct conversation conversation = {.messages = messages, .tools = tools};
    struct marked_text prompt = {0};
    struct error ignored;
    enum render_result result = ok ? chat_template_render(template, &conversation,
                                                          PROBE_PROMPT_BYTES_MAX, &prompt, &ignored)
                                   : RENDER_NO_MEMORY;
    if (result == RENDER_OK && !has_marks(buffer_text(&prompt.bytes), probe))
        result = RENDER_REFUSED;
    marked_text_free(&prompt);
    json_decref(messages);
    return result;
}

static bool run_probe(struct chat_template *template, const struct probe *probe,
                      const json_t *tools)
{
    enum render_result result = try_probe(template, probe, tools);
    if (result != RENDER_REFUSED) return result != RENDER_NO_MEMORY;
    struct chat_template changed = *template;
    changed.quirks |= probe->quirks;
    result = try_probe(&changed, probe, tools);
    if (result == RENDER_OK) template->quirks = changed.quirks;
    return result != RENDER_NO_MEMORY;
}

bool template_find_quirks(struct chat_template *template, struct text source, bool has_tools,
                          struct error *error)
{
    /* Many templates print any role that they are given, so rendering one proves nothing. */
    bool knows_developer = find(source, "'developer'") || find(source, "\"developer\"");
    template->quirks = knows_developer ? 0 : QUIRK_DEVELOPER_AS_SYSTEM;
    json_t *tools = has_tools ? json_loads(TOOLS, 0, NULL) : NULL;
    bool ok = tools || !has_tools;
    for (size_t i = 0; ok && i < COUNT_OF(PROBES); i++)
        ok = run_probe(template, &PROBES[i], tools);
    json_decref(tools);
    return ok || FAIL_NO_MEMORY(error);
}
