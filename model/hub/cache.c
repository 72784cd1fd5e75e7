#include "model/hub/cache.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/check.h"
#include "base/folders.h"
#include "base/log.h"

bool cache_is_safe_path(const char *path)
{
    size_t length = strlen(path);
    if (length == 0 || length > NAME_MAX || path[length - 1] == '/') return false;
    for (size_t i = 0; i < length; i++) {
        bool starts_part = i == 0 || path[i - 1] == '/';
        if (iscntrl((unsigned char)path[i])) return false;
        if (starts_part && (path[i] == '.' || path[i] == '/')) return false;
    }
    return true;
}

bool cache_is_model_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_./", *at)) return false;
    return strlen(name) <= MODEL_NAME_BYTES_MAX && cache_is_safe_path(name) &&
           strchr(name, '/') == strrchr(name, '/') && !strstr(name, "--");
}

bool cache_is_hash(const char *text, size_t digits)
{
    return text && strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

PRINTF_LIKE(1) static struct cache_path path_of(const char *format, ...)
{
    struct cache_path path;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    CHECK(length < PATH_MAX); /* every part has a limit of its own */
    return path;
}

#define MODEL_PATH(cache, format, ...)                                                             \
    path_of("%s/%s/" format, (cache)->root, (cache)->model_folder, __VA_ARGS__)

static struct cache_path blob_path(const struct cache *cache, const char *etag)
{
    return MODEL_PATH(cache, "blobs/%s", etag);
}

static struct cache_path partial_path(const struct cache *cache, const char *etag)
{
    return MODEL_PATH(cache, "blobs/%s.sluice.incomplete", etag);
}

static struct cache_path absence_path(const struct cache *cache, const char *name)
{
    return MODEL_PATH(cache, ".no_exist/%s/%s", cache->commit, name);
}

struct cache_path cache_snapshot_path(const struct cache *cache, const char *name)
{
    return MODEL_PATH(cache, "snapshots/%s%s%s", cache->commit, name ? "/" : "", name ? name : "");
}

static bool fail_on(const char *path, struct error *error)
{
    return FAIL(error, "%s: %s", path, strerror(errno));
}

/* -1 if there is no such file. */
static int64_t file_size(struct cache_path path)
{
    struct stat status;
    return stat(path.text, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

/* Opens a file for writing, and keeps what it holds. Returns -1 on failure. */
static int create(struct cache_path path, struct error *error)
{
    if (!folders_make_parents(path.text, error)) return -1;
    int file = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, DEFFILEMODE);
    if (file < 0) fail_on(path.text, error);
    return file;
}

static int write_file(const char *content, const char *path)
{
    FILE *file = fopen(path, "wxe");
    if (!file) return -1;
    fputs(content, file);
    return fclose(file);
}

/* Makes a file or a link under another name, with write_file() or symlink(), and renames it. */
static bool put_in_place(const struct cache *cache, struct cache_path path, const char *content,
                         int (*make)(const char *content, const char *path), struct error *error)
{
    uint64_t unique;
    if (getentropy(&unique, sizeof unique) != 0) return fail_on(path.text, error);
    struct cache_path temporary = MODEL_PATH(cache, "%" PRIx64 ".tmp", unique);
    if (!folders_make_parents(path.text, error)) return false;
    if (make(content, temporary.text) == 0 && rename(temporary.text, path.text) == 0) return true;
    fail_on(path.text, error);
    unlink(temporary.text);
    return false;
}

struct cache cache_open(const char *root, const char *model, const char *revision)
{
    struct cache cache = {.root = root};
    const char *slash = strchr(model, '/');
    snprintf(cache.model_folder, sizeof cache.model_folder, "models--%.*s%s%s",
             (int)strcspn(model, "/"), model, slash ? "--" : "", slash ? slash + 1 : "");
    if (cache_is_hash(revision, COMMIT_DIGITS)) {
        memcpy(cache.commit, revision, COMMIT_DIGITS);
        return cache;
    }
    FILE *ref = fopen(MODEL_PATH(&cache, "refs/%s", revision).text, "re");
    if (!ref) return cache;
    if (!fgets(cache.commit, sizeof cache.commit, ref) ||
        !cache_is_hash(cache.commit, COMMIT_DIGITS))
        cache.commit[0] = '\0';
    fclose(ref);
    return cache;
}

bool cache_write_ref(const struct cache *cache, const char *revision, struct error *error)
{
    return strcmp(revision, cache->commit) == 0 ||
           put_in_place(cache, MODEL_PATH(cache, "refs/%s", revision), cache->commit, write_file,
                        error);
}

bool cache_has(const struct cache *cache, const char *name)
{
    return cache->commit[0] && file_size(cache_snapshot_path(cache, name)) >= 0;
}

bool cache_knows_absent(const struct cache *cache, const char *name)
{
    return file_size(absence_path(cache, name)) >= 0;
}

bool cache_mark_absent(const struct cache *cache, const char *name, struct error *error)
{
    return put_in_place(cache, absence_path(cache, name), "", write_file, error);
}

uint64_t cache_stored_bytes(const struct cache *cache, const char *etag)
{
    int64_t size = file_size(blob_path(cache, etag));
    if (size < 0) size = file_size(partial_path(cache, etag));
    return MAX(size, 0);
}

bool cache_check_room(const struct cache *cache, uint64_t bytes, struct error *error)
{
    struct cache_path blobs = blob_path(cache, "");
    struct statvfs disk;
    if (!folders_make_parents(blobs.text, error)) return false;
    /* Some network file systems report no size at all. */
    if (statvfs(blobs.text, &disk) != 0 || disk.f_blocks == 0) return true;
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    return bytes <= room || FAIL(error, "the download needs %.2f GB, and %s has %.2f GB free",
                                 bytes / 1e9, cache->root, room / 1e9);
}

/* The lock only saves work. Where a file system ignores it, two processes write the same bytes at
 * the same offsets, and neither shortens the file. */
bool cache_open_blob(const struct cache *cache, const char *etag, uint64_t size, struct blob *blob,
                     struct error *error)
{
    *blob = (struct blob){.etag = etag, .partial = -1};
    blob->lock =
        create(path_of("%s/.locks/%s/%s.lock", cache->root, cache->model_folder, etag), error);
    if (blob->lock < 0) return false;
    if (flock(blob->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        log_line("waiting for another process that is downloading this model");
        flock(blob->lock, LOCK_EX);
    }
    if (file_size(blob_path(cache, etag)) == (int64_t)size) return true;
    struct cache_path partial = partial_path(cache, etag);
    if (file_size(partial) > (int64_t)size) unlink(partial.text);
    blob->partial = create(partial, error);
    if (blob->partial < 0) return false;
    off_t stored = lseek(blob->partial, 0, SEEK_END);
    blob->stored = stored;
    return stored >= 0 || fail_on(partial.text, error);
}

bool cache_publish_blob(const struct cache *cache, const struct blob *blob, const char *name,
                        struct error *error)
{
    struct cache_path path = blob_path(cache, blob->etag);
    if (blob->partial >= 0) {
        struct cache_path partial = partial_path(cache, blob->etag);
        struct stat written, named;
        if (fsync(blob->partial) != 0 || fstat(blob->partial, &written) != 0)
            return fail_on(partial.text, error);
        /* Without a working lock, another process may have finished first and moved the file. */
        bool is_ours = stat(partial.text, &named) == 0 && named.st_ino == written.st_ino;
        if (is_ours && rename(partial.text, path.text) != 0) return fail_on(path.text, error);
    }
    struct cache_path target = path_of("../../blobs/%s", blob->etag);
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        target = path_of("../%s", target.text);
    return put_in_place(cache, cache_snapshot_path(cache, name), target.text, symlink, error);
}

void cache_discard_blob(const struct cache *cache, const struct blob *blob)
{
    unlink(partial_path(cache, blob->etag).text);
}

void cache_close_blob(struct blob *blob)
{
    if (blob->partial >= 0) close(blob->partial);
    if (blob->lock >= 0) close(blob->lock);
}
