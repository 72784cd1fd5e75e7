#pragma once

#include "server/options.h"

/* Loads the model and serves it. Returns true after SIGINT or SIGTERM, and false if the server
 * could not start or its engine failed. */
MUST_USE bool serve(const struct options *options, struct error *error);
