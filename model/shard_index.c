#include "model/shard_index.h"

#include <ctype.h>
#include <limits.h>

#include "model/json_file.h"

static bool is_plain_name(const json_t *value)
{
    const char *name = json_string_value(value);
    size_t length = json_string_length(value);
    for (size_t i = 0; i < length; i++)
        if (name[i] == '/' || iscntrl((unsigned char)name[i])) return false;
    return length > 0 && length <= NAME_MAX && name[0] != '.';
}

static bool collect_names(json_t *weight_map, json_t *names, struct error *error)
{
    if (json_object_size(weight_map) == 0) return FAIL(error, "no weight_map");
    const char *tensor;
    json_t *shard;
    json_object_foreach(weight_map, tensor, shard)
    {
        if (!is_plain_name(shard))
            return FAIL(error, "the shard of %s is not a file in this folder", tensor);
        if (json_object_set(names, json_string_value(shard), json_null()) != 0)
            return FAIL_NO_MEMORY(error);
    }
    return true;
}

json_t *shard_index_read(const char *path, struct error *error)
{
    json_t *index = json_file_read(path, error), *names = json_object();
    bool ok = index && (collect_names(json_object_get(index, "weight_map"), names, error) ||
                        FAIL_IN(error, "%s", path));
    json_decref(index);
    if (ok) return names;
    json_decref(names);
    return NULL;
}
