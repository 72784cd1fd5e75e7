#include "model/chat/template_files.h"

#include <unistd.h>

#include "base/json_fields.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "model/json_file.h"
#include "model/path.h"

static bool set_template(struct buffer *template, struct text text, struct error *error)
{
    text = utf8_without_byte_order_mark(text);
    template->length = 0;
    for (size_t i = 0; i < text.length; i++) {
        bool is_return = text.data[i] == '\r';
        if (is_return && i + 1 < text.length && text.data[i + 1] == '\n') continue;
        buffer_append(template, is_return ? "\n" : text.data + i, 1);
    }
    return !template->failed || FAIL_NO_MEMORY(error);
}

static bool read_template(struct buffer *template, const char *path, struct error *error)
{
    struct buffer bytes = {0};
    bool ok = text_file_read(path, &bytes, error) &&
              (bytes.length > 0 || FAIL(error, "%s: the file is empty", path)) &&
              set_template(template, buffer_text(&bytes), error);
    buffer_free(&bytes);
    return ok;
}

static bool read_template_if_there(struct buffer *template, const char *folder, const char *name,
                                   struct error *error)
{
    char path[PATH_MAX];
    return path_join(path, folder, name, error) &&
           (access(path, F_OK) != 0 || read_template(template, path, error));
}

/* `entry` is a string, or a list of {"name", "template"}. */
static bool read_config_templates(struct template_files *files, const json_t *entry,
                                  struct error *error)
{
    bool ok = set_template(&files->usual, json_text(entry), error);
    for (size_t i = 0; ok && i < json_array_size(entry); i++) {
        const json_t *named = json_array_get(entry, i);
        struct text source = field_text(named, "template");
        if (field_is(named, "name", "default")) ok = set_template(&files->usual, source, error);
        if (field_is(named, "name", "tool_use"))
            ok = set_template(&files->for_tools, source, error);
    }
    return ok;
}

static bool read_templates(struct template_files *files, const char *folder, const json_t *config,
                           struct error *error)
{
    if (!read_template_if_there(&files->usual, folder, "chat_template.jinja", error) ||
        !read_template_if_there(&files->for_tools, folder,
                                "additional_chat_templates/tool_use.jinja", error))
        return false;
    return files->usual.length > 0 || files->for_tools.length > 0 ||
           read_config_templates(files, json_object_get(config, "chat_template"), error);
}

static bool read_override(struct buffer *template, const char *override, struct error *error)
{
    bool is_jinja =
        access(override, F_OK) != 0 && (strstr(override, "{{") || strstr(override, "{%"));
    return is_jinja ? set_template(template, text_of(override), error)
                    : read_template(template, override, error);
}

static bool names_a_token(const char *key)
{
    const char *last_word = strrchr(key, '_');
    return last_word && strcmp(last_word, "_token") == 0;
}

/* A token is a string, or an object with the string in "content". */
static bool add_special_tokens(json_t *tokens, json_t *source, struct error *error)
{
    for (void *at = json_object_iter(source); at; at = json_object_iter_next(source, at)) {
        const char *key = json_object_iter_key(at);
        json_t *token = json_object_iter_value(at);
        if (json_is_object(token)) token = json_object_get(token, "content");
        if (names_a_token(key) && json_is_string(token) && json_object_set(tokens, key, token) != 0)
            return FAIL_NO_MEMORY(error);
    }
    return true;
}

/* special_tokens_map.json counts only beside a config of the older kind. */
static bool read_special_tokens(json_t *tokens, const char *folder, json_t *config,
                                struct error *error)
{
    char path[PATH_MAX];
    json_t *map = NULL;
    bool ok = (json_object_get(config, "added_tokens_decoder") ||
               json_file_read_if_there(folder, "special_tokens_map.json", path, &map, error)) &&
              add_special_tokens(tokens, config, error) &&
              add_special_tokens(tokens, json_object_get(config, "extra_special_tokens"), error) &&
              add_special_tokens(tokens, map, error);
    json_decref(map);
    return ok;
}

bool template_files_read(struct template_files *files, const char *folder, const char *override,
                         struct error *error)
{
    char path[PATH_MAX];
    json_t *config = NULL;
    files->special_tokens = json_object();
    bool ok = (files->special_tokens || FAIL_NO_MEMORY(error)) &&
              json_file_read_if_there(folder, "tokenizer_config.json", path, &config, error) &&
              read_special_tokens(files->special_tokens, folder, config, error) &&
              (override ? read_override(&files->usual, override, error)
                        : read_templates(files, folder, config, error));
    json_decref(config);
    return ok;
}

void template_files_free(struct template_files *files)
{
    buffer_free(&files->usual);
    buffer_free(&files->for_tools);
    json_decref(files->special_tokens);
}
