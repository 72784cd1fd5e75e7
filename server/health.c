#include "server/health.h"

#include <curl/curl.h>
#include <netdb.h>
#include <string.h>

#include "base/command.h"
#include "server/options.h"

enum { TIMEOUT_S = 4, HTTP_OK = 200 };

static const struct option_spec SPECS[] = {
    {"host", "HOST", OPTION_STRING, offsetof(struct health_options, host), DEFAULT_HOST, 0, 0,
     "The server's address; also read from SLUICE_HOST"},
    {"port", "PORT", OPTION_COUNT, offsetof(struct health_options, port), DEFAULT_PORT, 1,
     UINT16_MAX, "The server's port; also read from SLUICE_PORT"},
    {0},
};

static const struct command HEALTH = {
    .name = "health", .specs = SPECS, .variable_prefix = "SLUICE_"};

bool health_parse(struct health_options *options, char *const *arguments, char *const *environment,
                  struct error *error)
{
    return command_parse(&HEALTH, options, arguments, environment, error);
}

static CURLcode ask(const char *url, long *status)
{
    CURL *curl = curl_easy_init();
    /* A proxy that is set for downloads must not stand between the check and its own server. */
    bool failed = !curl || curl_easy_setopt(curl, CURLOPT_URL, url) ||
                  curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
                  curl_easy_setopt(curl, CURLOPT_NOBODY, 1L) ||
                  curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_S);
    CURLcode code = failed ? CURLE_FAILED_INIT : curl_easy_perform(curl);
    if (code == CURLE_OK) code = curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
    curl_easy_cleanup(curl);
    return code;
}

bool health_check(const struct health_options *options, struct error *error)
{
    /* Linux takes a connection to 0.0.0.0 or :: as one to this machine. */
    char url[NI_MAXHOST + sizeof "http://[]:65535/health"];
    snprintf(url, sizeof url,
             strchr(options->host, ':') ? "http://[%s]:%u/health" : "http://%s:%u/health",
             options->host, options->port);
    long status = 0;
    CURLcode code = ask(url, &status);
    if (code != CURLE_OK) return FAIL(error, "%s: %s", url, curl_easy_strerror(code));
    return status == HTTP_OK || FAIL(error, "%s answered %ld", url, status);
}

void health_print_help(FILE *file)
{
    fputs("Usage: sluice health [OPTION]...\n\n"
          "Exits with 0 if a server is ready, and with 1 if it is loading, failed or absent.\n\n",
          file);
    command_print_options(&HEALTH, file);
}
