#include "model/hub/http.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"

enum {
    BODY_BYTES_MAX = 16 << 20,
    RECEIVE_BUFFER_BYTES = 512 << 10,
    REDIRECTS_MAX = 10,
    CONNECT_TIMEOUT_S = 10,
    RETRIES_MAX = 5, /* in a row, with no byte gained */
    FIRST_PAUSE_MS = 500,
    RETRY_AFTER_MAX_S = 60,
};

enum { HTTP_OK = 200, HTTP_PARTIAL_CONTENT = 206 };

bool http_open(struct http *http, const struct hub_settings *settings, struct error *error)
{
    *http = (struct http){0};
    CURL *curl = http->curl = curl_global_init(CURL_GLOBAL_DEFAULT) ? NULL : curl_easy_init();
    const char *protocols =
        strncmp(settings->endpoint, "https:", strlen("https:")) == 0 ? "https" : "http,https";
    bool failed =
        !curl || curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->fault) ||
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "sluice/" SLUICE_VERSION) ||
        curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, protocols) ||
        curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L) ||
        curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)REDIRECTS_MAX) ||
        curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_BYTES) ||
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S) ||
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L) ||
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings->stall_timeout_s) ||
        (settings->ca_bundle && curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_bundle)) ||
        (settings->token[0] && (curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER) ||
                                curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings->token)));
    return !failed || FAIL(error, "libcurl could not be set up");
}

void http_close(struct http *http)
{
    curl_easy_cleanup(http->curl);
    curl_global_cleanup();
}

const char *http_header(const struct http *http, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(http->curl, name, 0, CURLH_HEADER, -1, &header) ? "" : header->value;
}

/* One request. It fills `body` or `download`. */
struct attempt {
    struct http *http;
    struct buffer *body;
    struct download *download;
    bool has_begun;
    uint64_t offset; /* in the file, of the next byte to arrive */
    struct error *error;
};

static bool has_good_status(struct http *http)
{
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &http->status);
    return http->status == HTTP_OK || http->status == HTTP_PARTIAL_CONTENT;
}

static bool fail_on_size(const struct attempt *attempt)
{
    return FAIL(attempt->error, "the hub did not send the %" PRIu64 " bytes that it lists",
                attempt->download->size);
}

/* A server that does not resume answers 200, and starts from the first byte. */
static bool begin_file(struct attempt *attempt)
{
    const struct download *download = attempt->download;
    attempt->has_begun = true;
    if (attempt->http->status == HTTP_PARTIAL_CONTENT) {
        attempt->offset = download->stored;
        char range[80];
        snprintf(range, sizeof range, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, download->stored,
                 download->size - 1, download->size);
        if (strcmp(http_header(attempt->http, "Content-Range"), range) != 0)
            return FAIL(attempt->error, "the hub did not resume with %s", range);
    }
    curl_off_t length;
    curl_easy_getinfo(attempt->http->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    return length < 0 || attempt->offset + length == download->size || fail_on_size(attempt);
}

static bool write_to_file(struct attempt *attempt, const char *data, size_t count)
{
    struct download *download = attempt->download;
    if (!attempt->has_begun && !begin_file(attempt)) return false;
    download->is_corrupted = attempt->offset + count > download->size;
    if (download->is_corrupted) return fail_on_size(attempt);
    for (const char *end = data + count; data < end;) {
        ssize_t written = pwrite(download->file, data, end - data, attempt->offset);
        if (written < 0) return FAIL(attempt->error, "cannot write: %s", strerror(errno));
        data += written;
        attempt->offset += written;
    }
    download->stored = MAX(download->stored, attempt->offset);
    progress_show(download->progress, attempt->offset);
    return true;
}

static bool write_to_body(struct attempt *attempt, const char *data, size_t count)
{
    if (attempt->body->length + count > BODY_BYTES_MAX)
        return FAIL(attempt->error, "the hub's reply is too long");
    buffer_append(attempt->body, data, count);
    return !attempt->body->failed || FAIL_NO_MEMORY(attempt->error);
}

static size_t receive(char *data, size_t one, size_t count, void *context)
{
    (void)one;
    struct attempt *attempt = context;
    if (!has_good_status(attempt->http)) return 0;
    return (attempt->download ? write_to_file : write_to_body)(attempt, data, count) ? count : 0;
}

enum outcome { SUCCEEDED, MAY_PASS, FAILED };

static enum outcome judge(const struct attempt *attempt, CURLcode code)
{
    struct http *http = attempt->http;
    bool is_good = has_good_status(http);
    http->has_answered |= http->status != 0;
    if (is_good && code == CURLE_WRITE_ERROR) return FAILED; /* receive() has said why */
    if (code != CURLE_OK && code != CURLE_WRITE_ERROR) {
        error_set(attempt->error, "%s: %s",
                  http->has_answered ? "the transfer failed" : "cannot reach the hub",
                  http->fault[0] ? http->fault : curl_easy_strerror(code));
        bool is_lasting = code == CURLE_TOO_MANY_REDIRECTS || code == CURLE_UNSUPPORTED_PROTOCOL ||
                          code == CURLE_PEER_FAILED_VERIFICATION;
        return http->has_answered && !is_lasting ? MAY_PASS : FAILED;
    }
    if (!is_good) {
        error_set(attempt->error, "the hub answered with status %ld", http->status);
        return http->status == 408 || http->status == 429 || http->status >= 500 ? MAY_PASS
                                                                                 : FAILED;
    }
    if (!attempt->download || attempt->offset == attempt->download->size) return SUCCEEDED;
    attempt->download->is_corrupted = attempt->has_begun;
    fail_on_size(attempt);
    return FAILED;
}

static enum outcome try_once(struct attempt attempt, const char *url)
{
    CURL *curl = attempt.http->curl;
    char range[32];
    uint64_t stored = attempt.download ? attempt.download->stored : 0;
    snprintf(range, sizeof range, "%" PRIu64 "-", stored);
    if (attempt.body) attempt.body->length = 0;
    if (curl_easy_setopt(curl, CURLOPT_URL, url) ||
        curl_easy_setopt(curl, CURLOPT_RANGE, stored ? range : NULL) ||
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive) ||
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, &attempt)) {
        (void)FAIL_NO_MEMORY(attempt.error);
        return FAILED;
    }
    return judge(&attempt, curl_easy_perform(curl));
}

static void pause_before_retry(const struct attempt *attempt, unsigned retries_before)
{
    curl_off_t asked_s = 0;
    curl_easy_getinfo(attempt->http->curl, CURLINFO_RETRY_AFTER, &asked_s);
    long pause_ms =
        MAX((long)FIRST_PAUSE_MS << retries_before, MIN(asked_s, RETRY_AFTER_MAX_S) * 1000);
    if (attempt->download) progress_pause(attempt->download->progress);
    log_line("%s; trying again in %.1f s", attempt->error->message, pause_ms / 1e3);
    nanosleep(&(struct timespec){pause_ms / 1000, pause_ms % 1000 * 1000000}, NULL);
}

static bool try_repeatedly(struct attempt attempt, const char *url)
{
    const struct download *download = attempt.download;
    for (unsigned retries = 0; !download || download->stored < download->size; retries++) {
        uint64_t stored_before = download ? download->stored : 0;
        enum outcome outcome = try_once(attempt, url);
        if (download && download->stored > stored_before) retries = 0;
        if (outcome != MAY_PASS || retries == RETRIES_MAX) return outcome == SUCCEEDED;
        pause_before_retry(&attempt, retries);
    }
    return true;
}

bool http_get(struct http *http, const char *url, struct buffer *body, struct error *error)
{
    return try_repeatedly((struct attempt){.http = http, .body = body, .error = error}, url);
}

bool http_download(struct http *http, const char *url, struct download *download,
                   struct error *error)
{
    return try_repeatedly((struct attempt){.http = http, .download = download, .error = error},
                          url);
}
