#include "model/config_value.h"

#include <float.h>
#include <math.h>

bool config_is_whole(const json_t *value)
{
    return json_is_number(value) && json_number_value(value) == floor(json_number_value(value));
}

static bool read_whole(const json_t *object, const char *key, uint32_t least, uint32_t most,
                       uint32_t *value, struct error *error)
{
    const json_t *given = field(object, key);
    if (!given) return true;
    double number = json_number_value(given);
    if (!config_is_whole(given) || number < least || number > most)
        return FAIL(error, "%s must be a whole number from %u to %u", key, least, most);
    *value = (uint32_t)number;
    return true;
}

bool config_count(const json_t *object, const char *key, uint32_t most, uint32_t *value,
                  struct error *error)
{
    return read_whole(object, key, 1, most, value, error);
}

bool config_whole(const json_t *object, const char *key, uint32_t most, uint32_t *value,
                  struct error *error)
{
    return read_whole(object, key, 0, most, value, error);
}

bool config_width(const json_t *object, const char *key, uint32_t most, uint32_t *value,
                  struct error *error)
{
    if (!config_count(object, key, MAX_WIDTH, value, error)) return false;
    if (*value > 0 && *value <= most && *value % BACKEND_WIDTH_UNIT == 0) return true;
    return FAIL(error, "%s %u is not supported (only multiples of %d up to %u)", key, *value,
                BACKEND_WIDTH_UNIT, most);
}

bool config_positive(const json_t *object, const char *key, double *value, struct error *error)
{
    const json_t *given = field(object, key);
    if (!given) return true;
    double number = json_number_value(given);
    if (number < FLT_MIN || number > FLT_MAX)
        return FAIL(error, "%s must be a positive number that fits a float", key);
    *value = number;
    return true;
}

bool config_flag(const json_t *object, const char *key, bool *value, struct error *error)
{
    const json_t *given = field(object, key);
    if (!given) return true;
    if (!json_is_boolean(given)) return FAIL(error, "%s must be true or false", key);
    *value = json_is_true(given);
    return true;
}

bool config_string(const json_t *object, const char *key, const char **value, struct error *error)
{
    const json_t *given = field(object, key);
    if (!given) return true;
    if (!json_is_string(given)) return FAIL(error, "%s must be a string", key);
    *value = json_string_value(given);
    return true;
}
