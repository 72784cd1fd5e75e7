#pragma once

#include "server/options.h"

/* Loads the model and serves it. Returns true after SIGINT or SIGTERM, and false if the server
 * could not start. If the engine fails, or is still in a step when the drain ends, this exits the
 * process and does not return. */
MUST_USE bool serve(const struct options *options, struct error *error);
