/* `sluice health`: a health check for images and hosts that have no HTTP client. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

struct health_options {
    const char *host; /* borrowed from the arguments or the environment */
    uint32_t port;
};

/* Finds the address as `sluice serve` does. Both lists end with NULL. */
MUST_USE bool health_parse(struct health_options *options, char *const *arguments,
                           char *const *environment, struct error *error);

/* Whether the server answers /health with 200, within seconds. */
MUST_USE bool health_check(const struct health_options *options, struct error *error);

void health_print_help(FILE *file);
