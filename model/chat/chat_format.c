#include "model/chat/chat_format.h"

#include <stdlib.h>

#include "base/json_fields.h"
#include "model/chat/harmony_prompt.h"
#include "model/chat/harmony_tokens.h"
#include "model/chat/template_files.h"
#include "model/chat/template_probes.h"
#include "model/chat/turn_markers.h"

struct chat_format {
    struct template_files files;
    bool is_harmony;
    struct chat_template templates[2]; /* by whether the conversation has tools */
};

static bool compile(struct chat_format *format, bool has_tools, struct tokenizer *tokenizer,
                    struct error *error)
{
    struct text source = chat_format_source(format, has_tools);
    struct chat_template *template = &format->templates[has_tools];
    if (source.length == 0) return true;
    if (chat_template_compile(template, source, format->files.special_tokens, error))
        return template_find_quirks(template, source, has_tools, error) &&
               turn_markers_reserve(template, tokenizer, error);
    error_prefix(error, has_tools ? "the chat template for tools" : "the chat template");
    return false;
}

static bool read_format(struct chat_format *format, const char *folder, const char *template,
                        struct tokenizer *tokenizer, struct error *error)
{
    format->is_harmony = !template && harmony_is_spoken(tokenizer);
    return template_files_read(&format->files, folder, template, error) &&
           compile(format, false, tokenizer, error) && compile(format, true, tokenizer, error);
}

struct chat_format *chat_format_load(const char *folder, const char *template,
                                     struct tokenizer *tokenizer, struct error *error)
{
    struct chat_format *format = calloc(1, sizeof *format);
    if (format ? read_format(format, folder, template, tokenizer, error) : FAIL_NO_MEMORY(error))
        return format;
    chat_format_free(format);
    return NULL;
}

void chat_format_free(struct chat_format *format)
{
    if (!format) return;
    for (size_t i = 0; i < COUNT_OF(format->templates); i++)
        chat_template_free(&format->templates[i]);
    template_files_free(&format->files);
    free(format);
}

struct text chat_format_source(const struct chat_format *format, bool has_tools)
{
    const struct template_files *files = &format->files;
    if (format->is_harmony) return text_of("");
    return buffer_text(has_tools && files->for_tools.length > 0 ? &files->for_tools
                                                                : &files->usual);
}

const json_t *chat_format_special_tokens(const struct chat_format *format)
{
    return format->files.special_tokens;
}

static enum render_result render_harmony(const struct conversation *conversation, size_t max_bytes,
                                         struct marked_text *out, struct error *error)
{
    size_t start = out->bytes.length;
    if (!harmony_write_prompt(conversation, max_bytes, out, error)) return RENDER_REFUSED;
    if (marked_text_failed(out)) {
        (void)FAIL_NO_MEMORY(error);
        return RENDER_NO_MEMORY;
    }
    if (out->bytes.length - start <= max_bytes) return RENDER_OK;
    error_set(error, "the prompt is longer than %zu bytes", max_bytes);
    return RENDER_TOO_LONG;
}

enum render_result chat_format_render(const struct chat_format *format,
                                      const struct conversation *conversation, size_t max_bytes,
                                      struct marked_text *out, struct error *error)
{
    const json_t *messages = conversation->messages;
    if (conversation->ending == PROMPT_CONTINUES_LAST_MESSAGE &&
        json_object_get(last_item(messages), "tool_calls")) {
        error_set(error, "the last message cannot be continued, because it has tool calls");
        return RENDER_REFUSED;
    }
    if (format->is_harmony) return render_harmony(conversation, max_bytes, out, error);
    const struct chat_template *template = &format->templates[conversation->tools != NULL];
    if (template->jinja) return chat_template_render(template, conversation, max_bytes, out, error);
    error_set(error, "the model has no chat template; start the server with --chat-template");
    return RENDER_REFUSED;
}
