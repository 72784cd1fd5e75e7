#include "model/json_file.h"

#include <errno.h>
#include <string.h>

json_t *json_file_read(const char *path, struct error *error)
{
    FILE *file = fopen(path, "rb");
    if (!file) {
        error_set(error, "%s: %s", path, strerror(errno));
        return NULL;
    }
    json_error_t fault;
    json_t *root = json_loadf(file, JSON_ALLOW_NUL, &fault);
    fclose(file);
    if (json_is_object(root)) return root;
    if (root)
        error_set(error, "%s: not a JSON object", path);
    else
        error_set(error, "%s: not valid JSON at line %d: %s", path, fault.line, fault.text);
    json_decref(root);
    return NULL;
}
