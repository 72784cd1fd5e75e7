#include "model/json_file.h"

#include <unistd.h>

#include "base/json_parse.h"
#include "base/text_file.h"
#include "model/path.h"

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

bool json_file_read_if_there(const char *folder, const char *name, char path[PATH_MAX],
                             json_t **root, struct error *error)
{
    *root = NULL;
    if (!path_join(path, folder, name, error)) return false;
    if (access(path, F_OK) != 0) return true;
    *root = json_file_read(path, error);
    return *root != NULL;
}
