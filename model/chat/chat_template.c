#include "model/chat/chat_template.h"

#include "base/json_fields.h"
#include "model/chat/jinja/characters.h"
#include "model/chat/template_messages.h"

/* Put after the content that is to be continued, with a space that shows whether the template
 * trims.
 */
#define CONTINUATION_TAG "CONTINUE_FINAL_MESSAGE_TAG"

static bool append_values(json_t *list, json_t *object)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (json_array_append(list, json_object_iter_value(at)) != 0) return false;
    return true;
}

bool chat_template_compile(struct chat_template *template, struct text source,
                           json_t *special_tokens, struct error *error)
{
    static const char *const ROLES[] = {"system", "developer", "user", "assistant", "tool"};
    template->special_tokens = json_incref(special_tokens);
    template->roles = json_object();
    template->own_strings = json_array();
    for (size_t i = 0; i < COUNT_OF(ROLES); i++)
        if (json_object_set_new(template->roles, ROLES[i], json_string(ROLES[i])) != 0)
            return FAIL_NO_MEMORY(error);
    if (!append_values(template->own_strings, template->roles) ||
        !append_values(template->own_strings, special_tokens))
        return FAIL_NO_MEMORY(error);
    template->jinja = jinja_compile(source, error);
    return template->jinja != NULL;
}

void chat_template_free(struct chat_template *template)
{
    jinja_free(template->jinja);
    json_decref(template->special_tokens);
    json_decref(template->roles);
    json_decref(template->own_strings);
}

static bool check_variables(const struct chat_template *template, json_t *variables,
                            struct error *error)
{
    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, "messages") == 0 || strcmp(key, "tools") == 0 ||
            json_object_get(template->special_tokens, key))
            return FAIL(error, "chat_template_kwargs may not set \"%s\"", key);
    }
    return true;
}

static bool set_effort(json_t *variables, const char *effort)
{
    return json_object_set_new(variables, "reasoning_effort", json_string(effort)) == 0 &&
           json_object_set_new(variables, "enable_thinking",
                               json_boolean(strcmp(effort, "none") != 0)) == 0;
}

/* NULL when memory runs out. */
static json_t *make_variables(const struct chat_template *template, unsigned quirks,
                              const struct conversation *conversation)
{
    json_t *messages = template_messages(conversation->messages, quirks, template->roles);
    json_t *last = last_item(messages);
    json_t *variables =
        json_pack("{so sO? sn sb}", "messages", messages, "tools", conversation->tools, "documents",
                  "add_generation_prompt", conversation->ending == PROMPT_OPENS_REPLY);
    bool ok = json_object_update(variables, template->special_tokens) == 0 &&
              (!conversation->reasoning_effort ||
               set_effort(variables, conversation->reasoning_effort)) &&
              (!conversation->template_variables ||
               json_object_update(variables, (json_t *)conversation->template_variables) == 0) &&
              (conversation->ending != PROMPT_CONTINUES_LAST_MESSAGE || !last ||
               template_message_extend(last, text_of(CONTINUATION_TAG " ")));
    if (ok) return variables;
    json_decref(variables);
    return NULL;
}

static const char *find_last(struct text text, struct text part)
{
    for (size_t end = text.length; end >= part.length; end--)
        if (memcmp(text.data + end - part.length, part.data, part.length) == 0)
            return text.data + end - part.length;
    return NULL;
}

/* Cuts the prompt, which begins at `start`, where the last message's content ends. */
static bool cut_at_tag(const json_t *messages, struct marked_text *out, size_t start,
                       struct error *error)
{
    const json_t *last = last_item(messages);
    struct text content = characters_strip_space(field_text(last, "content"), SIDES_BOTH);
    struct text prompt = {buffer_text(&out->bytes).data + start, out->bytes.length - start};
    const char *tag = find_last(prompt, text_of(CONTINUATION_TAG));
    if (!tag || !memmem(prompt.data, prompt.length, content.data, content.length))
        return FAIL(error, "the last message cannot be continued, because the chat template drops "
                           "or changes its content");
    struct text kept = {prompt.data, tag - prompt.data};
    bool keeps_spaces = text_starts_with((struct text){tag, prompt.length - kept.length},
                                         text_of(CONTINUATION_TAG " "));
    marked_text_cut(
        out, start + (keeps_spaces ? kept : characters_strip_space(kept, SIDE_RIGHT)).length);
    return true;
}

static enum render_result render(const struct chat_template *template, unsigned quirks,
                                 const struct conversation *conversation, size_t max_bytes,
                                 struct marked_text *out, struct error *error)
{
    json_t *variables = make_variables(template, quirks, conversation);
    if (!variables) {
        (void)FAIL_NO_MEMORY(error);
        return RENDER_NO_MEMORY;
    }
    size_t start = out->bytes.length;
    struct jinja_input input = {.variables = variables,
                                .own_strings = template->own_strings,
                                .now = conversation->now,
                                .max_bytes = max_bytes};
    enum jinja_result result = jinja_render(template->jinja, &input, out, error);
    json_decref(variables);
    if (result == JINJA_TOO_LONG) return RENDER_TOO_LONG;
    if (result == JINJA_NO_MEMORY) return RENDER_NO_MEMORY;
    if (result == JINJA_FAILED) {
        error_prefix(error, "the chat template");
        return RENDER_REFUSED;
    }
    bool ok = conversation->ending != PROMPT_CONTINUES_LAST_MESSAGE ||
              cut_at_tag(conversation->messages, out, start, error);
    return ok ? RENDER_OK : RENDER_REFUSED;
}

/* These reshape a conversation that the template may well take as it is, so they wait for a
 * refusal.
 */
enum { LAST_RESORTS = QUIRK_TURNS_ALTERNATE | QUIRK_CALLS_AS_TEXT | QUIRK_RESULTS_AS_USER };

enum render_result chat_template_render(const struct chat_template *template,
                                        const struct conversation *conversation, size_t max_bytes,
                                        struct marked_text *out, struct error *error)
{
    if (!check_variables(template, (json_t *)conversation->template_variables, error))
        return RENDER_REFUSED;
    size_t start = out->bytes.length;
    unsigned quirks = template->quirks;
    enum render_result result =
        render(template, quirks & ~LAST_RESORTS, conversation, max_bytes, out, error);
    if (result != RENDER_REFUSED || !(quirks & LAST_RESORTS)) return result;
    marked_text_cut(out, start);
    return render(template, quirks, conversation, max_bytes, out, error);
}
