/* A model on the hub: its commits, the files of a commit, and their way into the cache.
 * Nothing that the hub says is trusted. */
#pragma once

#include <jansson.h>

#include "model/hub/cache.h"
#include "model/hub/http.h"

struct remote {
    const struct hub_settings *settings; /* borrowed, as is the name */
    const char *model;
    struct http http;
    json_t *files; /* the hub's description of each file and folder, by path */
};

/* Sends nothing yet. `remote` must not move afterwards. Close it even on failure. */
MUST_USE bool remote_open(struct remote *remote, const struct hub_settings *settings,
                          const char *model, struct error *error);
void remote_close(struct remote *remote);

MUST_USE bool remote_find_commit(struct remote *remote, const char *revision,
                                 char commit[COMMIT_DIGITS + 1], struct error *error);
/* Lists the top of the commit, and `folder` if that is there. */
MUST_USE bool remote_list_files(struct remote *remote, const char *commit, const char *folder,
                                struct error *error);
bool remote_has(const struct remote *remote, const char *name);

/* Brings files that were listed into the cache's snapshot: the keys of `names`, in their order.
 * `what` describes them to the user. */
MUST_USE bool remote_fetch(struct remote *remote, const struct cache *cache, json_t *names,
                           const char *what, struct error *error);
