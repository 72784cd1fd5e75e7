/* One model's part of the cache that huggingface_hub keeps:
 *
 *   models--ORG--NAME/refs/REVISION             the commit, with no newline
 *                     blobs/ETAG                a file's bytes
 *                     snapshots/COMMIT/FILE     a relative link to the blob
 *                     .no_exist/COMMIT/FILE     says that the commit has no such file
 *   .locks/models--ORG--NAME/ETAG.lock
 *
 * Whatever becomes part of a path must first pass one of the three checks below. Everything is put
 * in place by a rename, so a reader sees it whole or not at all. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/error.h"

enum { COMMIT_DIGITS = 40, SHA256_DIGITS = 64, MODEL_NAME_BYTES_MAX = 200 };

bool cache_is_model_name(const char *name);
/* A relative path with no empty or hidden part, which therefore stays in its folder. */
bool cache_is_safe_path(const char *path);
bool cache_is_hash(const char *text, size_t digits);

struct cache {
    const char *root; /* borrowed */
    char model_folder[NAME_MAX + 1];
    char commit[COMMIT_DIGITS + 1]; /* the snapshot in use; "" until it is known */
};

struct cache_path {
    char text[PATH_MAX];
};

/* Finds the revision's commit, if the cache knows it. Writes nothing. */
struct cache cache_open(const char *root, const char *model, const char *revision);
MUST_USE bool cache_write_ref(const struct cache *cache, const char *revision, struct error *error);

/* The path of a file in the snapshot or, for NULL, of the snapshot. */
struct cache_path cache_snapshot_path(const struct cache *cache, const char *name);
bool cache_has(const struct cache *cache, const char *name);
bool cache_knows_absent(const struct cache *cache, const char *name);
MUST_USE bool cache_mark_absent(const struct cache *cache, const char *name, struct error *error);

/* How much of a blob is on disk, whole or in part. */
uint64_t cache_stored_bytes(const struct cache *cache, const char *etag);
MUST_USE bool cache_check_room(const struct cache *cache, uint64_t bytes, struct error *error);

/* A blob that this process has locked. */
struct blob {
    const char *etag; /* borrowed */
    int lock;
    int partial;     /* the file to write to, at explicit offsets; -1 if the blob is whole */
    uint64_t stored; /* bytes that an earlier download left */
};

/* Waits for any other process that is downloading the blob. Close it even on failure. */
MUST_USE bool cache_open_blob(const struct cache *cache, const char *etag, uint64_t size,
                              struct blob *blob, struct error *error);
/* Makes the blob, which is now whole, the snapshot's file `name`. */
MUST_USE bool cache_publish_blob(const struct cache *cache, const struct blob *blob,
                                 const char *name, struct error *error);
/* Removes what was written, so that no later download resumes from it. */
void cache_discard_blob(const struct cache *cache, const struct blob *blob);
void cache_close_blob(struct blob *blob);
