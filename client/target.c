#include "client/target.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

/* Each is NULL or from libcurl. */
struct url_parts {
    char *scheme, *user, *host, *port, *path, *query;
};

static bool split_url(struct text url, struct url_parts *parts, struct error *error)
{
    struct buffer string = {0};
    bool has_scheme = memmem(url.data, url.length, "://", strlen("://"));
    buffer_printf(&string, "%s%.*s", has_scheme ? "" : "http://", (int)url.length, url.data);
    CURLU *parsed = string.failed ? NULL : curl_url();
    CURLUcode code =
        parsed ? curl_url_set(parsed, CURLUPART_URL, string.data, 0) : CURLUE_OUT_OF_MEMORY;
    if (!code) code = curl_url_get(parsed, CURLUPART_SCHEME, &parts->scheme, 0);
    if (!code) code = curl_url_get(parsed, CURLUPART_HOST, &parts->host, 0);
    if (!code) code = curl_url_get(parsed, CURLUPART_PATH, &parts->path, 0);
    if (!code) { /* these may be missing */
        curl_url_get(parsed, CURLUPART_PORT, &parts->port, 0);
        curl_url_get(parsed, CURLUPART_USER, &parts->user, 0);
        curl_url_get(parsed, CURLUPART_QUERY, &parts->query, 0);
    }
    curl_url_cleanup(parsed);
    buffer_free(&string);
    return !code || FAIL(error, "not a URL: %s", curl_url_strerror(code));
}

static void free_parts(struct url_parts *parts)
{
    char *all[] = {parts->scheme, parts->user, parts->host, parts->port, parts->path, parts->query};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        curl_free(all[i]);
}

static bool adopt_url(struct target *target, struct url_parts *parts, struct error *error)
{
    if (strcmp(parts->scheme, "http") != 0)
        return FAIL(error, "%s is not supported; use the server's http address, or a tunnel to it",
                    parts->scheme);
    if (parts->user) return FAIL(error, "a URL may not hold a user; see --api-key and --header");
    if (parts->query) return FAIL(error, "a URL may not hold a query; put it in --endpoint");
    buffer_printf(&target->authority, "%s%s%s", parts->host, parts->port ? ":" : "",
                  parts->port ? parts->port : "");
    size_t length = strlen(parts->path);
    while (length > 0 && parts->path[length - 1] == '/')
        length--;
    buffer_printf(&target->root, "%.*s", (int)length, parts->path);
    return !(target->authority.failed || target->root.failed) || FAIL_NO_MEMORY(error);
}

static bool resolve(struct target *target, struct url_parts *parts, struct error *error)
{
    char *host = parts->host + (parts->host[0] == '[');
    *strchrnul(host, ']') = '\0';
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int code = getaddrinfo(host, parts->port ? parts->port : "80", &hints, &target->addresses);
    return code == 0 || FAIL(error, "%s: %s", host, gai_strerror(code));
}

static bool is_header(struct text name, struct text value)
{
    for (size_t i = 0; i < name.length; i++)
        if (!isalnum((unsigned char)name.data[i]) && !strchr("-_.", name.data[i])) return false;
    for (size_t i = 0; i < value.length; i++)
        if (iscntrl((unsigned char)value.data[i])) return false;
    return true;
}

static bool has_header(const struct name_list *headers, const char *start)
{
    for (uint32_t i = 0; i < headers->count; i++)
        if (strncasecmp(headers->names[i].data, start, strlen(start)) == 0) return true;
    return false;
}

static bool write_headers(struct target *target, const struct bench_options *options,
                          struct error *error)
{
    struct buffer *out = &target->headers;
    const struct name_list *given = &options->headers;
    if (!has_header(given, "Host=")) buffer_printf(out, "Host: %s\r\n", target->authority.data);
    if (!has_header(given, "User-Agent="))
        buffer_printf(out, "User-Agent: sluice-bench/" SLUICE_VERSION "\r\n");
    if (!has_header(given, "Authorization=") && options->api_key.length > 0)
        buffer_printf(out, "Authorization: Bearer %s\r\n", options->api_key.data);
    for (uint32_t i = 0; i < given->count; i++) {
        struct text name, value;
        if (!split_pair(given->names[i], '=', &name, &value) || !is_header(name, value))
            return FAIL(error, "--header: item %u is not NAME=VALUE on one line, without commas",
                        i + 1); /* not quoted, as it may be a secret */
        buffer_printf(out, "%.*s: %.*s\r\n", (int)name.length, name.data, (int)value.length,
                      value.data);
    }
    return !out->failed || FAIL_NO_MEMORY(error);
}

static bool is_path(const char *path)
{
    const char *end = path;
    while (isgraph((unsigned char)*end))
        end++;
    return path[0] == '/' && *end == '\0';
}

/* All but the addresses. */
static bool describe(struct target *target, struct text url, struct url_parts *parts,
                     const struct bench_options *options, struct error *error)
{
    *target = (struct target){0};
    if (!is_path(options->endpoint))
        return FAIL(error, "--endpoint: '%s' is not a path such as /v1/completions",
                    options->endpoint);
    bool ok = split_url(url, parts, error) && adopt_url(target, parts, error);
    if (!ok) error_prefix(error, options->default_url.data ? "--host" : "--base-url");
    return ok && write_headers(target, options, error);
}

bool target_check(struct text url, const struct bench_options *options, struct error *error)
{
    struct target target;
    struct url_parts parts = {0};
    bool ok = describe(&target, url, &parts, options, error);
    free_parts(&parts);
    target_close(&target);
    return ok;
}

bool target_open(struct target *target, struct text url, const struct bench_options *options,
                 struct error *error)
{
    struct url_parts parts = {0};
    bool ok = describe(target, url, &parts, options, error) && resolve(target, &parts, error);
    free_parts(&parts);
    return ok;
}

void target_close(struct target *target)
{
    if (target->addresses) freeaddrinfo(target->addresses);
    buffer_free(&target->authority);
    buffer_free(&target->root);
    buffer_free(&target->headers);
}

void target_write_request(const struct target *target, const char *path, struct text body,
                          struct buffer *out)
{
    /* OpenAI's clients take a base URL that ends in /v1, and vLLM's one that does not. */
    const char *last_segment = strrchr(target->root.data, '/');
    if (last_segment && strcmp(last_segment, "/v1") == 0 &&
        text_starts_with(text_of(path), text_of("/v1/")))
        path += strlen("/v1");
    buffer_printf(out, "%s %s%s HTTP/1.1\r\n%s", body.length > 0 ? "POST" : "GET",
                  target->root.data, path, target->headers.data);
    if (body.length > 0)
        buffer_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\n",
                      body.length);
    buffer_append_text(out, text_of("\r\n"));
    buffer_append_text(out, body);
}
