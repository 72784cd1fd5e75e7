#include "model/chat/reply/form.h"

#include <ctype.h>

#include "model/chat/harmony_tokens.h"

static const char *const MARKER_NAMES[MARKER_COUNT] = {
    [MARKER_THINK] = "<think>",
    [MARKER_THINK_END] = "</think>",
    [MARKER_TOOL_CALL] = "<tool_call>",
    [MARKER_TOOL_CALL_END] = "</tool_call>",
    [MARKER_PYTHON_TAG] = "<|python_tag|>",
    [MARKER_START] = HARMONY_START,
    [MARKER_CHANNEL] = HARMONY_CHANNEL,
    [MARKER_CONSTRAIN] = HARMONY_CONSTRAIN,
    [MARKER_MESSAGE] = HARMONY_MESSAGE,
    [MARKER_END] = HARMONY_END,
    [MARKER_CALL] = HARMONY_CALL,
    [MARKER_RETURN] = HARMONY_RETURN,
};

static void use_markers(struct reply_form *form, const struct tokenizer *tokenizer,
                        enum marker_kind first, enum marker_kind last)
{
    for (enum marker_kind kind = first; kind <= last; kind++) {
        struct marker *marker = &form->markers[kind];
        marker->text = text_of(MARKER_NAMES[kind]);
        if (!tokenizer_find_token(tokenizer, marker->text, &marker->token))
            marker->token = MARKER_HAS_NO_TOKEN;
    }
}

static bool mentions(struct text template, const char *word)
{
    return memmem(template.data, template.length, word, strlen(word)) != NULL;
}

static enum call_form find_call_form(struct text template)
{
    bool has_xml_arguments = mentions(template, "<function=") || mentions(template, "<arg_key>");
    if (mentions(template, MARKER_NAMES[MARKER_TOOL_CALL]))
        return has_xml_arguments ? CALLS_NONE : CALLS_TAGGED;
    bool is_llama = mentions(template, "ipython") && mentions(template, "parameters");
    return is_llama ? CALLS_BARE : CALLS_NONE;
}

struct reply_form reply_form_of(const struct tokenizer *tokenizer, struct text template)
{
    struct reply_form form = {.calls = CALLS_HARMONY};
    if (harmony_is_spoken(tokenizer)) {
        use_markers(&form, tokenizer, MARKER_START, MARKER_RETURN);
        return form;
    }
    uint32_t token;
    form.calls = find_call_form(template);
    form.has_think_tags =
        mentions(template, MARKER_NAMES[MARKER_THINK]) ||
        mentions(template, MARKER_NAMES[MARKER_THINK_END]) ||
        tokenizer_find_token(tokenizer, text_of(MARKER_NAMES[MARKER_THINK]), &token);
    if (form.has_think_tags) use_markers(&form, tokenizer, MARKER_THINK, MARKER_THINK_END);
    if (form.calls == CALLS_TAGGED)
        use_markers(&form, tokenizer, MARKER_TOOL_CALL, MARKER_TOOL_CALL_END);
    if (form.calls == CALLS_BARE)
        use_markers(&form, tokenizer, MARKER_PYTHON_TAG, MARKER_PYTHON_TAG);
    return form;
}

const char *reply_form_name(const struct reply_form *form)
{
    static const char *const NAMES[][2] = {
        [CALLS_NONE] = {"text; tools are called only when forced",
                        "<think>; tools are called only when forced"},
        [CALLS_TAGGED] = {"<tool_call>", "<think> and <tool_call>"},
        [CALLS_BARE] = {"JSON tool calls", "<think> and JSON tool calls"},
        [CALLS_HARMONY] = {"harmony"},
    };
    return NAMES[form->calls][form->has_think_tags];
}

static bool ends_with_marker(const struct marked_text *prompt, struct text marker)
{
    size_t end = prompt->bytes.length;
    while (end > 0 && isspace((unsigned char)prompt->bytes.data[end - 1]))
        end--;
    if (marker.length == 0 || end < marker.length) return false;
    struct span span = {end - marker.length, end};
    return memcmp(prompt->bytes.data + span.start, marker.data, marker.length) == 0 &&
           !marked_text_quotes(prompt, span);
}

enum reply_start reply_start_after(const struct reply_form *form, const struct marked_text *prompt,
                                   bool continues_message)
{
    if (ends_with_marker(prompt, form->markers[MARKER_THINK].text))
        return REPLY_STARTS_IN_REASONING;
    if (continues_message || ends_with_marker(prompt, form->markers[MARKER_THINK_END].text))
        return REPLY_STARTS_IN_ANSWER;
    return REPLY_STARTS_FRESH;
}
