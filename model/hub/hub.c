#include "model/hub/hub.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "model/config.h"
#include "model/hub/remote.h"
#include "model/shard_index.h"
#include "model/tokenizer/tokenizer.h"

#define CONFIG "config.json"
#define TOKENIZER "tokenizer.json"
#define TEMPLATE_FOLDER "additional_chat_templates"
#define TOOL_TEMPLATE (TEMPLATE_FOLDER "/tool_use.jinja")

/* Each of these is fetched if the model has it. */
static const char *const SMALL_FILES[] = {
    CONFIG,
    "generation_config.json",
    TOKENIZER,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    TOOL_TEMPLATE,
};

struct job {
    const struct hub_request *request;
    const char *revision;
    struct hub_settings settings;
    struct cache cache;
};

static bool is_required(const struct job *job, const char *small_file)
{
    return strcmp(small_file, CONFIG) == 0 ||
           (strcmp(small_file, TOKENIZER) == 0 && !job->request->skip_weights);
}

/* A set of file names is the keys of a JSON object. */
static bool add_name(json_t *names, const char *name, struct error *error)
{
    return json_object_set(names, name, json_null()) == 0 || FAIL_NO_MEMORY(error);
}

static json_t *read_shard_names(const struct cache *cache, struct error *error)
{
    return shard_index_read(cache_snapshot_path(cache, WEIGHTS_INDEX_FILE).text, error);
}

static bool has_weights(const struct cache *cache)
{
    if (cache_has(cache, WEIGHTS_FILE)) return true;
    struct error ignored;
    json_t *names = cache_has(cache, WEIGHTS_INDEX_FILE) ? read_shard_names(cache, &ignored) : NULL;
    bool has_all = names != NULL;
    for (void *at = json_object_iter(names); has_all && at; at = json_object_iter_next(names, at))
        has_all = cache_has(cache, json_object_iter_key(at));
    json_decref(names);
    return has_all;
}

enum coverage {
    LACKS_FILES,
    MAY_LACK_OPTIONAL_FILES, /* another program filled the cache, and did not ask for them */
    WHOLE,
};

static enum coverage cache_coverage(const struct job *job)
{
    enum coverage coverage = WHOLE;
    for (size_t i = 0; i < COUNT_OF(SMALL_FILES); i++) {
        if (cache_has(&job->cache, SMALL_FILES[i])) continue;
        if (is_required(job, SMALL_FILES[i])) return LACKS_FILES;
        if (!cache_knows_absent(&job->cache, SMALL_FILES[i])) coverage = MAY_LACK_OPTIONAL_FILES;
    }
    return job->request->skip_weights || has_weights(&job->cache) ? coverage : LACKS_FILES;
}

static bool choose_small_files(const struct job *job, const struct remote *remote, json_t *names,
                               struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(SMALL_FILES); i++) {
        const char *name = SMALL_FILES[i];
        bool ok = remote_has(remote, name) || is_required(job, name)
                      ? add_name(names, name, error)
                      : cache_mark_absent(&job->cache, name, error);
        if (!ok) return false;
    }
    if (job->request->skip_weights || remote_has(remote, WEIGHTS_FILE)) return true;
    if (remote_has(remote, WEIGHTS_INDEX_FILE)) return add_name(names, WEIGHTS_INDEX_FILE, error);
    return FAIL(error, "the model has no " WEIGHTS_FILE " and no " WEIGHTS_INDEX_FILE
                       "; other formats are not supported");
}

static bool fetch_small_files(const struct job *job, struct remote *remote, struct error *error)
{
    json_t *names = json_object();
    bool ok = choose_small_files(job, remote, names, error) &&
              remote_fetch(remote, &job->cache, names, "the configuration", error);
    json_decref(names);
    return ok;
}

/* Better known before gigabytes are fetched than after. */
static bool check_supported(const char *folder, struct error *error)
{
    struct model_config config;
    struct tokenizer *tokenizer =
        config_read(&config, folder, error) ? tokenizer_load(folder, error) : NULL;
    bool is_supported = tokenizer != NULL;
    tokenizer_free(tokenizer);
    return is_supported;
}

static bool fetch_weights(const struct job *job, struct remote *remote, struct error *error)
{
    if (job->request->skip_weights || has_weights(&job->cache)) return true;
    if (!check_supported(cache_snapshot_path(&job->cache, NULL).text, error)) return false;
    bool is_single = remote_has(remote, WEIGHTS_FILE);
    json_t *names = is_single ? json_object() : read_shard_names(&job->cache, error);
    bool ok = (is_single ? add_name(names, WEIGHTS_FILE, error) : names != NULL) &&
              remote_fetch(remote, &job->cache, names, "the weights", error);
    json_decref(names);
    return ok;
}

/* The ref is written last, so that it never moves from a whole snapshot to a partial one. */
static bool download(struct job *job, bool keep_commit, struct error *error)
{
    struct remote remote;
    bool ok =
        remote_open(&remote, &job->settings, job->request->model, error) &&
        (keep_commit || remote_find_commit(&remote, job->revision, job->cache.commit, error)) &&
        remote_list_files(&remote, job->cache.commit, TEMPLATE_FOLDER, error) &&
        fetch_small_files(job, &remote, error) && fetch_weights(job, &remote, error) &&
        cache_write_ref(&job->cache, job->revision, error);
    remote_close(&remote);
    return ok;
}

static bool fill_cache(struct job *job, struct error *error)
{
    if (!cache_is_safe_path(job->revision))
        return FAIL(error, "\"%s\" is not a branch, tag or commit", job->revision);
    if (!hub_settings_read(&job->settings, job->request->cache, error)) return false;
    job->cache = cache_open(job->settings.cache, job->request->model, job->revision);
    enum coverage coverage = cache_coverage(job);
    if (coverage == LACKS_FILES && job->settings.offline)
        return FAIL(error,
                    "no such folder, and HF_HUB_OFFLINE is set but the model is not whole in %s",
                    job->settings.cache);
    if (coverage == LACKS_FILES) return download(job, false, error);
    if (coverage == MAY_LACK_OPTIONAL_FILES && !job->settings.offline &&
        !download(job, true, error))
        log_line("%s: using the cached files as they are: %s", job->request->model, error->message);
    return true;
}

static char *copy_path(const char *path, struct error *error)
{
    char *copy = strdup(path);
    if (!copy) (void)FAIL_NO_MEMORY(error);
    return copy;
}

char *hub_resolve(const struct hub_request *request, struct error *error)
{
    struct stat status;
    bool exists = stat(request->model, &status) == 0;
    if (exists && S_ISDIR(status.st_mode)) return copy_path(request->model, error);
    struct job job = {.request = request,
                      .revision = request->revision ? request->revision : "main"};
    if (exists)
        error_set(error, "this is a file; give the folder that holds " CONFIG);
    else if (!cache_is_model_name(request->model))
        error_set(error, "%s", errno == ENOENT ? "no such folder" : strerror(errno));
    else if (fill_cache(&job, error))
        return copy_path(cache_snapshot_path(&job.cache, NULL).text, error);
    error_prefix(error, "%s", request->model);
    return NULL;
}
