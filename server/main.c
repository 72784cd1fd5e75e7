#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "client/bench.h"
#include "server/health.h"
#include "server/options.h"
#include "server/serve.h"

enum { EXIT_USAGE = 2 };

static bool has_argument(char *const *arguments, const char *wanted)
{
    while (*arguments && strcmp(*arguments, wanted) != 0)
        arguments++;
    return *arguments != NULL;
}

static int report(const struct error *error, int status)
{
    log_line("sluice: %s", error->message);
    return status;
}

static int run_bench(char **arguments)
{
    if (has_argument(arguments, "--help") || has_argument(arguments, "-h")) {
        bench_options_print_help(stdout);
        return EXIT_SUCCESS;
    }
    struct error error;
    struct bench_options options;
    int status;
    if (!bench_options_parse(&options, arguments, environ, &error))
        status = report(&error, EXIT_USAGE);
    else if (!bench(&options, &status, &error))
        status = report(&error, EXIT_FAILURE);
    bench_options_free(&options);
    return status;
}

static int run_health(char **arguments)
{
    if (has_argument(arguments, "--help") || has_argument(arguments, "-h")) {
        health_print_help(stdout);
        return EXIT_SUCCESS;
    }
    struct error error;
    struct health_options options;
    if (!health_parse(&options, arguments, environ, &error)) return report(&error, EXIT_USAGE);
    return health_check(&options, &error) ? EXIT_SUCCESS : report(&error, EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        options_print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "bench") == 0) return run_bench(argv + 2);
    if (strcmp(argv[1], "health") == 0) return run_health(argv + 2);
    if (has_argument(argv, "--help") || has_argument(argv, "-h")) {
        options_print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (has_argument(argv, "--version")) {
        puts("sluice " SLUICE_VERSION);
        return EXIT_SUCCESS;
    }

    struct error error;
    if (strcmp(argv[1], "serve") != 0) {
        error_set(&error, "unknown command '%s'; the usage is: sluice serve MODEL", argv[1]);
        return report(&error, EXIT_USAGE);
    }
    struct options options;
    if (!options_parse(&options, argv + 2, environ, &error)) return report(&error, EXIT_USAGE);
    options_hide_keys(argv + 2);
    return serve(&options, &error) ? EXIT_SUCCESS : report(&error, EXIT_FAILURE);
}
