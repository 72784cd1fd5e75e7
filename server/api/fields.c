#include "server/api/fields.h"

#include <inttypes.h>
#include <math.h>

#include "base/json_parse.h"
#include "base/utf8.h"

enum {
    MAX_TREE_BYTES = 128 << 20, /* room for over two million token ids */
    VALUE_BYTES = 48,
    MEMBER_BYTES = 128,
    CONTAINER_BYTES = 256,
};

/* About what jansson will allocate besides the text of strings: for "[{},{},...]" that is eighty
 * times the size of the body. */
static size_t estimate_tree_bytes(struct text json)
{
    size_t bytes = 0;
    bool in_string = false;
    for (size_t i = 0; i < json.length; i++) {
        char byte = json.data[i];
        if (byte == '"') in_string = !in_string;
        if (in_string) {
            if (byte == '\\') i++;
        } else if (byte == ',' || byte == '"') {
            bytes += VALUE_BYTES;
        } else if (byte == ':') {
            bytes += MEMBER_BYTES;
        } else if (byte == '[' || byte == '{') {
            bytes += CONTAINER_BYTES;
        }
    }
    return bytes;
}

bool fields_parse(struct text body, json_t **object, struct refusal *refusal)
{
    body = utf8_without_byte_order_mark(body);
    if (estimate_tree_bytes(body) > MAX_TREE_BYTES)
        return REFUSE_WITH(refusal, 413, NULL, NULL, "the body holds too many JSON values");
    json_error_t fault;
    *object = json_parse(body, &fault);
    if (json_is_object(*object)) return true;
    if (*object) {
        json_decref(*object);
        return REFUSE(refusal, NULL, "the body must be a JSON object");
    }
    bool is_surrogate = strncmp(fault.text, "invalid Unicode", strlen("invalid Unicode")) == 0;
    return REFUSE(refusal, NULL, "the body is not valid JSON in UTF-8 at line %d, column %d: %s%s",
                  fault.line, fault.column, is_surrogate ? "a lone surrogate is " : "", fault.text);
}

const char *one_of(const json_t *value, const char *const *words)
{
    while (*words && !is_word(value, *words))
        words++;
    return *words;
}

bool has_type(const json_t *object, const char *type)
{
    return field_is(object, "type", type);
}

const char *type_of(const json_t *object)
{
    const char *type = json_string_value(field(object, "type"));
    return type ? type : "";
}

bool asks_for_something(const json_t *value)
{
    if (json_is_string(value)) return json_string_length(value) > 0;
    if (json_is_array(value)) return json_array_size(value) > 0;
    if (json_is_object(value)) return json_object_size(value) > 0;
    return value && !json_is_false(value);
}

bool refuse_fields(const json_t *object, const char *const *names, struct refusal *refusal)
{
    for (; *names; names++)
        if (asks_for_something(field(object, *names)))
            return REFUSE(refusal, *names, "%s is not supported", *names);
    return true;
}

bool field_bool(const json_t *object, const char *name, bool *value, struct refusal *refusal)
{
    const json_t *given = field(object, name);
    if (!given) return true;
    if (!json_is_boolean(given)) return REFUSE(refusal, name, "%s must be true or false", name);
    *value = json_is_true(given);
    return true;
}

/* Takes 16.0 too, which is how some languages write every number. */
static bool read_integer(const json_t *json, int64_t minimum, int64_t maximum, int64_t *value)
{
    double real = json_real_value(json);
    if (json_is_integer(json))
        *value = json_integer_value(json);
    else if (json_is_real(json) && real == floor(real) && fabs(real) < 0x1p63)
        *value = (int64_t)real;
    else
        return false;
    return *value >= minimum && *value <= maximum;
}

bool field_integer(const json_t *object, const char *name, int64_t minimum, int64_t maximum,
                   int64_t *value, struct refusal *refusal)
{
    const json_t *given = field(object, name);
    if (!given || read_integer(given, minimum, maximum, value)) return true;
    return REFUSE(refusal, name, "%s must be an integer from %" PRId64 " to %" PRId64, name,
                  minimum, maximum);
}

bool field_count(const json_t *object, const char *name, uint32_t minimum, uint32_t maximum,
                 uint32_t *value, struct refusal *refusal)
{
    int64_t wide = *value;
    if (!field_integer(object, name, minimum, maximum, &wide, refusal)) return false;
    *value = (uint32_t)wide;
    return true;
}

bool field_float(const json_t *object, const char *name, double minimum, double maximum,
                 float *value, struct refusal *refusal)
{
    const json_t *given = field(object, name);
    if (!given) return true;
    double number = json_number_value(given);
    if (!json_is_number(given) || number < minimum || number > maximum)
        return REFUSE(refusal, name, "%s must be a number from %g to %g", name, minimum, maximum);
    *value = (float)number;
    return true;
}

bool read_token_ids(const json_t *list, const char *name, uint32_t vocab_size, struct buffer *ids,
                    struct refusal *refusal)
{
    if (!json_is_array(list)) return REFUSE(refusal, name, "%s must be a list of token ids", name);
    for (size_t i = 0; i < json_array_size(list); i++) {
        int64_t id;
        if (!read_integer(json_array_get(list, i), 0, (int64_t)vocab_size - 1, &id))
            return REFUSE(refusal, name, "item %zu of %s is not a token id from 0 to %u", i, name,
                          vocab_size - 1);
        buffer_append(ids, &(uint32_t){(uint32_t)id}, sizeof(uint32_t));
    }
    return !ids->failed || REFUSE_NO_MEMORY(refusal);
}

bool put_member(json_t *object, const char *key, json_t *value, struct refusal *refusal)
{
    return json_object_set_new_nocheck(object, key, value) == 0 || REFUSE_NO_MEMORY(refusal);
}

bool share_member(json_t *object, const char *key, const json_t *value, struct refusal *refusal)
{
    return put_member(object, key, json_incref((json_t *)value), refusal);
}

bool add_item(json_t *list, json_t *value, struct refusal *refusal)
{
    return json_array_append_new(list, value) == 0 || REFUSE_NO_MEMORY(refusal);
}
