#include "model/hub/remote.h"

#include "base/json_fields.h"
#include "base/log.h"

enum { PAGES_MAX = 100 };
#define FILE_BYTES_MAX ((json_int_t)1 << 52)

bool remote_open(struct remote *remote, const struct hub_settings *settings, const char *model,
                 struct error *error)
{
    *remote = (struct remote){.settings = settings, .model = model, .files = json_object()};
    return http_open(&remote->http, settings, error) && (remote->files || FAIL_NO_MEMORY(error));
}

void remote_close(struct remote *remote)
{
    json_decref(remote->files);
    http_close(&remote->http);
}

static const char *token_advice(const struct remote *remote)
{
    return remote->settings->token[0] ? "check that your token may read it" : "set HF_TOKEN";
}

static bool fail_as_gated(const struct remote *remote, struct error *error)
{
    return FAIL(error, "the model is gated: accept its terms on the hub, and %s",
                token_advice(remote));
}

/* Says what to do about a refusal. The hub does not tell a private model from a missing one. */
static bool explain_failure(const struct remote *remote, struct error *error)
{
    long status = remote->http.status;
    if (status != 401 && status != 403 && status != 404) return false;
    const char *code = http_header(&remote->http, "X-Error-Code");
    if (strcmp(code, "GatedRepo") == 0) return fail_as_gated(remote, error);
    if (strcmp(code, "RevisionNotFound") == 0) return FAIL(error, "the hub has no such revision");
    if (json_object_size(remote->files) > 0) return false;
    return FAIL(error, "no such folder, and no such model on the hub (if it is private, %s)",
                token_advice(remote));
}

static void append_escaped(struct buffer *url, struct text part)
{
    char *escaped = curl_easy_escape(NULL, part.data, (int)part.length);
    if (escaped) buffer_printf(url, "%s", escaped);
    url->failed |= !escaped;
    curl_free(escaped);
}

static void append_escaped_path(struct buffer *url, const char *path)
{
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        append_escaped(url, (struct text){path, slash - path});
        buffer_printf(url, "/");
    }
    append_escaped(url, text_of(path));
}

static json_t *call_api(struct remote *remote, const char *route, const char *revision,
                        const char *folder, struct text query, struct error *error)
{
    struct buffer url = {0}, body = {0};
    buffer_printf(&url, "%s/api/models/%s/%s/", remote->settings->endpoint, remote->model, route);
    append_escaped(&url, text_of(revision));
    if (folder) buffer_printf(&url, "/%s", folder);
    buffer_printf(&url, "%.*s", (int)query.length, query.data);
    json_t *reply = NULL;
    if (url.failed) {
        (void)FAIL_NO_MEMORY(error);
    } else if (http_get(&remote->http, url.data, &body, error) || explain_failure(remote, error)) {
        reply = json_loadb(buffer_text(&body).data, body.length, 0, NULL);
        if (!reply) error_set(error, "the hub's reply is not JSON");
    }
    buffer_free(&url);
    buffer_free(&body);
    return reply;
}

bool remote_find_commit(struct remote *remote, const char *revision, char commit[COMMIT_DIGITS + 1],
                        struct error *error)
{
    json_t *reply = call_api(remote, "revision", revision, NULL, text_of(""), error);
    if (!reply) return false;
    const char *sha = json_string_value(json_object_get(reply, "sha"));
    bool ok = cache_is_hash(sha, COMMIT_DIGITS) || FAIL(error, "the hub named no valid commit");
    if (ok) memcpy(commit, sha, COMMIT_DIGITS + 1);
    json_decref(reply);
    return ok;
}

/* Only the query of the next page's address is used, so that the token stays with the endpoint. */
static struct text next_page_query(const char *links)
{
    const char *relation = strstr(links, "rel=\"next\"");
    const char *address = relation ? memrchr(links, '<', relation - links) : NULL;
    if (!address) return text_of("");
    const char *query = address + strcspn(address, "?>");
    return (struct text){query, strcspn(query, ">")};
}

static bool add_page(json_t *files, const json_t *page, struct error *error)
{
    if (!json_is_array(page)) return FAIL(error, "the hub sent no list of files");
    for (size_t i = 0; i < json_array_size(page); i++) {
        json_t *entry = json_array_get(page, i);
        const char *name = json_string_value(json_object_get(entry, "path"));
        if (name && json_object_set(files, name, entry) != 0) return FAIL_NO_MEMORY(error);
    }
    return true;
}

/* `folder` is NULL for the top. */
static bool list_folder(struct remote *remote, const char *commit, const char *folder,
                        struct error *error)
{
    struct text query = text_of("");
    for (int page_count = 0; page_count < PAGES_MAX; page_count++) {
        json_t *page = call_api(remote, "tree", commit, folder, query, error);
        bool ok = page && add_page(remote->files, page, error);
        json_decref(page);
        if (!ok) return false;
        query = next_page_query(http_header(&remote->http, "Link"));
        if (query.length == 0) return true;
    }
    return FAIL(error, "the hub's list of files does not end");
}

static bool is_listed_as(const struct remote *remote, const char *name, const char *type)
{
    return field_is(json_object_get(remote->files, name), "type", type);
}

bool remote_list_files(struct remote *remote, const char *commit, const char *folder,
                       struct error *error)
{
    return list_folder(remote, commit, NULL, error) &&
           (!is_listed_as(remote, folder, "directory") ||
            list_folder(remote, commit, folder, error));
}

bool remote_has(const struct remote *remote, const char *name)
{
    return is_listed_as(remote, name, "file");
}

struct remote_file {
    const char *name, *etag;
    uint64_t size;
};

/* The etag, which names the blob, is a large file's SHA-256 and any other's git hash. */
static bool describe(const struct remote *remote, const char *name, struct remote_file *file,
                     struct error *error)
{
    const json_t *entry = json_object_get(remote->files, name);
    if (!remote_has(remote, name)) return FAIL(error, "the model has no %s", name);
    const json_t *large = json_object_get(entry, "lfs"), *size = json_object_get(entry, "size");
    bool is_large = json_is_object(large);
    *file = (struct remote_file){
        .name = name,
        .etag = json_string_value(json_object_get(is_large ? large : entry, "oid")),
        .size = json_integer_value(size),
    };
    /* The hub lists a gated model's files to anyone, but with asterisks for their hashes. */
    if (file->etag && file->etag[0] == '*') return fail_as_gated(remote, error);
    if (json_is_integer(size) && file->size <= FILE_BYTES_MAX &&
        cache_is_hash(file->etag, is_large ? SHA256_DIGITS : COMMIT_DIGITS))
        return true;
    return FAIL(error, "%s: the hub lists no valid size and hash", name);
}

static bool download_blob(struct remote *remote, const struct cache *cache,
                          const struct remote_file *file, const struct blob *blob,
                          struct progress *progress, struct error *error)
{
    struct buffer url = {0};
    buffer_printf(&url, "%s/%s/resolve/%s/", remote->settings->endpoint, remote->model,
                  cache->commit);
    append_escaped_path(&url, file->name);
    struct download download = {
        .file = blob->partial, .size = file->size, .stored = blob->stored, .progress = progress};
    bool ok = url.failed ? FAIL_NO_MEMORY(error)
                         : http_download(&remote->http, url.data, &download, error) ||
                               explain_failure(remote, error);
    if (download.is_corrupted) cache_discard_blob(cache, blob);
    buffer_free(&url);
    return ok;
}

static bool fetch_file(struct remote *remote, const struct cache *cache,
                       const struct remote_file *file, struct progress *progress,
                       struct error *error)
{
    struct blob blob;
    bool ok = cache_open_blob(cache, file->etag, file->size, &blob, error) &&
              (blob.partial < 0 || download_blob(remote, cache, file, &blob, progress, error)) &&
              cache_publish_blob(cache, &blob, file->name, error);
    cache_close_blob(&blob);
    progress->finished_bytes += file->size;
    if (!ok) error_prefix(error, "%s", file->name);
    return ok;
}

bool remote_fetch(struct remote *remote, const struct cache *cache, json_t *names, const char *what,
                  struct error *error)
{
    struct remote_file file;
    uint64_t total_bytes = 0, missing_bytes = 0;
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        if (!describe(remote, json_object_iter_key(at), &file, error)) return false;
        uint64_t stored = cache_stored_bytes(cache, file.etag);
        total_bytes += file.size;
        missing_bytes += file.size - MIN(stored, file.size);
    }
    if (!cache_check_room(cache, missing_bytes, error)) return false;
    if (missing_bytes)
        log_line("downloading %s of %s (%.1f MB) to %s", what, remote->model, missing_bytes / 1e6,
                 cache->root);
    struct progress progress = progress_start("downloaded", total_bytes);
    bool ok = true;
    for (void *at = json_object_iter(names); ok && at; at = json_object_iter_next(names, at))
        ok = describe(remote, json_object_iter_key(at), &file, error) &&
             fetch_file(remote, cache, &file, &progress, error);
    progress_pause(&progress);
    return ok;
}
