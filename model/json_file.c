#include "model/json_file.h"

#include "base/json_parse.h"
#include "base/text_file.h"

static json_t *parse_object(const char *path, struct text text, struct error *error)
{
    json_error_t fault;
    json_t *root = json_parse(text, &fault);
    if (json_is_object(root)) return root;
    if (root)
        error_set(error, "%s: not a JSON object", path);
    else
        error_set(error, "%s: not valid JSON at line %d: %s", path, fault.line, fault.text);
    json_decref(root);
    return NULL;
}

json_t *json_file_read(const char *path, struct error *error)
{
    struct buffer content = {0};
    json_t *root = text_file_read(path, &content, error)
                       ? parse_object(path, buffer_text(&content), error)
                       : NULL;
    buffer_free(&content);
    return root;
}
