#include "model/hub/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_STALL_TIMEOUT_S = 30, STALL_TIMEOUT_MAX_S = 3600 };

/* The value of `name`, or else of `other_name` if one is given; NULL if unset or empty. */
static const char *variable(const char *name, const char *other_name)
{
    const char *value = getenv(name);
    if (value && *value) return value;
    return other_name ? variable(other_name, NULL) : NULL;
}

static bool is_true(const char *value)
{
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; value && i < COUNT_OF(spellings); i++)
        if (strcasecmp(value, spellings[i]) == 0) return true;
    return false;
}

/* Joins two parts of a path, and expands a leading "~/". */
static bool join(char path[SETTING_BYTES], const char *start, const char *end)
{
    bool in_home = strncmp(start, "~/", 2) == 0;
    const char *home = in_home ? variable("HOME", NULL) : "";
    return home &&
           snprintf(path, SETTING_BYTES, "%s%s%s", home, start + in_home, end) < SETTING_BYTES;
}

/* The path `given`, or else `name` within HF_HOME. */
static bool locate(char path[SETTING_BYTES], const char *given, const char *name)
{
    if (given) return join(path, given, "");
    const char *hf_home = variable("HF_HOME", NULL);
    if (hf_home) return join(path, hf_home, name);
    const char *caches = variable("XDG_CACHE_HOME", NULL);
    char home[SETTING_BYTES];
    return join(home, caches ? caches : "~/.cache", "/huggingface") && join(path, home, name);
}

static bool read_token(char token[SETTING_BYTES], struct error *error)
{
    const char *given = variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    char path[SETTING_BYTES], stored[SETTING_BYTES + 1] = "";
    if (!given && locate(path, variable("HF_TOKEN_PATH", NULL), "/token")) {
        FILE *file = fopen(path, "re");
        if (file) {
            stored[fread(stored, 1, SETTING_BYTES, file)] = '\0';
            fclose(file);
        }
    }
    const char *start = given ? given : stored;
    start += strspn(start, " \t\r\n");
    size_t length = 0;
    while (isgraph((unsigned char)start[length]))
        length++;
    if (length >= SETTING_BYTES || start[length + strspn(start + length, " \t\r\n")])
        return FAIL(error, "%s does not hold a token", given ? "HF_TOKEN" : path);
    snprintf(token, SETTING_BYTES, "%.*s", (int)length, start);
    return true;
}

static bool read_endpoint(char endpoint[SETTING_BYTES], struct error *error)
{
    const char *url = variable("HF_ENDPOINT", NULL);
    if (!url) url = "https://huggingface.co";
    size_t length = strlen(url);
    if (length >= SETTING_BYTES || (strncmp(url, "https://", strlen("https://")) != 0 &&
                                    strncmp(url, "http://", strlen("http://")) != 0))
        return FAIL(error, "HF_ENDPOINT is not an http:// or https:// address");
    snprintf(endpoint, SETTING_BYTES, "%.*s", (int)length - (url[length - 1] == '/'), url);
    return true;
}

bool hub_settings_read(struct hub_settings *settings, const char *cache, struct error *error)
{
    const char *timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT", NULL);
    long timeout_s = timeout ? strtol(timeout, NULL, 10) : DEFAULT_STALL_TIMEOUT_S;
    *settings = (struct hub_settings){
        .ca_bundle = variable("SSL_CERT_FILE", "CURL_CA_BUNDLE"),
        .stall_timeout_s = MIN(MAX(timeout_s, 1), STALL_TIMEOUT_MAX_S),
        .offline = is_true(variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
    };
    if (!cache) cache = variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
    if (!locate(settings->cache, cache, "/hub"))
        return FAIL(error, "there is no usable path for the download cache: set HF_HOME");
    return read_endpoint(settings->endpoint, error) && read_token(settings->token, error);
}
