#include "model/config_value.h"

#include <float.h>
#include <math.h>

json_t *config_value(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool config_count(const json_t *object, const char *key, uint32_t most, uint32_t *value,
                  struct error *error)
{
    const json_t *given = config_value(object, key);
    if (!given) return true;
    double number = json_number_value(given);
    if (number < 1 || number > most || number != floor(number))
        return FAIL(error, "%s must be a whole number from 1 to %u", key, most);
    *value = (uint32_t)number;
    return true;
}

bool config_positive(const json_t *object, const char *key, double *value, struct error *error)
{
    const json_t *given = config_value(object, key);
    if (!given) return true;
    double number = json_number_value(given);
    if (number < FLT_MIN || number > FLT_MAX)
        return FAIL(error, "%s must be a positive number that fits a float", key);
    *value = number;
    return true;
}

bool config_flag(const json_t *object, const char *key, bool *value, struct error *error)
{
    const json_t *given = config_value(object, key);
    if (!given) return true;
    if (!json_is_boolean(given)) return FAIL(error, "%s must be true or false", key);
    *value = json_is_true(given);
    return true;
}

bool config_string(const json_t *object, const char *key, const char **value, struct error *error)
{
    const json_t *given = config_value(object, key);
    if (!given) return true;
    if (!json_is_string(given)) return FAIL(error, "%s must be a string", key);
    *value = json_string_value(given);
    return true;
}
