#pragma once

#include "client/target.h"

/* Asks the server for the first of its models, and returns that name as a new JSON string. */
json_t *model_name_fetch(const struct target *target, struct error *error);
