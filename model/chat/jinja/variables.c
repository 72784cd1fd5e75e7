#include "model/chat/jinja/variables.h"

#include <stdlib.h>

#include "base/json_text.h"
#include "model/chat/jinja/collection.h"

enum { UNINDEXED_KEYS_MAX = 32 };

struct importer {
    struct job *job;
    uintptr_t *own_addresses; /* rising */
    size_t own_count;
    struct variables variables;
};

static int compare_addresses(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

static void note_own_strings(struct importer *importer, const json_t *own_strings)
{
    importer->own_count = json_array_size(own_strings);
    importer->own_addresses = job_allocate(importer->job, importer->own_count, sizeof(uintptr_t));
    for (size_t i = 0; i < importer->own_count; i++)
        importer->own_addresses[i] = (uintptr_t)json_array_get(own_strings, i);
    qsort(importer->own_addresses, importer->own_count, sizeof(uintptr_t), compare_addresses);
}

static struct value import_string(struct importer *importer, const json_t *json)
{
    uintptr_t address = (uintptr_t)json;
    bool is_own = bsearch(&address, importer->own_addresses, importer->own_count, sizeof address,
                          compare_addresses) != NULL;
    struct text text = json_text(json);
    importer->variables.string_bytes += text.length;
    return value_string(text, !is_own);
}

static struct value import(struct importer *importer, const json_t *json);

static struct value import_array(struct importer *importer, const json_t *json)
{
    size_t length = json_array_size(json);
    struct value *items = job_allocate(importer->job, length, sizeof *items);
    for (size_t i = 0; i < length; i++)
        items[i] = import(importer, json_array_get(json, i));
    return (struct value){.kind = KIND_LIST, .length = length, .items = items};
}

static struct value import_object(struct importer *importer, const json_t *json)
{
    json_t *object = (json_t *)json; /* jansson's iterators only read it */
    struct value dict = value_of_kind(KIND_DICT);
    dict.entries = job_allocate(importer->job, json_object_size(object), sizeof *dict.entries);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        struct text key = {json_object_iter_key(at), json_object_iter_key_len(at)};
        importer->variables.string_bytes += key.length;
        dict.entries[dict.length++] =
            (struct entry){value_string(key, true), import(importer, json_object_iter_value(at))};
    }
    if (dict.length > UNINDEXED_KEYS_MAX) dict_index(importer->job, &dict);
    return dict;
}

static struct value import(struct importer *importer, const json_t *json)
{
    importer->variables.value_count++;
    if (json_is_string(json)) return import_string(importer, json);
    job_descend(importer->job);
    struct value value = json_is_object(json)    ? import_object(importer, json)
                         : json_is_array(json)   ? import_array(importer, json)
                         : json_is_integer(json) ? value_integer(json_integer_value(json))
                         : json_is_real(json)    ? value_float(json_real_value(json))
                         : json_is_boolean(json) ? value_boolean(json_is_true(json))
                                                 : value_of_kind(KIND_NONE);
    job_ascend(importer->job);
    value.is_quoted = true;
    return value;
}

struct variables variables_import(struct job *job, const struct jinja_template *template,
                                  const struct jinja_input *input)
{
    struct importer importer = {.job = job};
    note_own_strings(&importer, input->own_strings);
    struct value *globals = job_allocate(job, template->symbol_count, sizeof *globals);
    for (const struct symbol *symbol = template->symbols; symbol; symbol = symbol->next) {
        const json_t *json =
            json_object_getn(input->variables, symbol->name.data, symbol->name.length);
        struct value function = {.kind = KIND_BUILTIN, .builtin = symbol->function};
        globals[symbol->index] = json               ? import(&importer, json)
                                 : symbol->function ? function
                                                    : value_undefined(symbol->name);
    }
    importer.variables.globals = globals;
    return importer.variables;
}
