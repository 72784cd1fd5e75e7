/* Stands in for libFuzzer where there is none: runs a target on each file of a folder. */
#include <errno.h>
#include <glob.h>
#include <sys/stat.h>

#include "model/path.h"
#include "tests/fuzz/fuzz.h"

/* The input gets a block of its exact size, so that ASan sees a read past its end. */
static bool replay(const char *path, struct error *error)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 ? fopen(path, "rb") : NULL;
    if (!file) return FAIL(error, "%s: %s", path, strerror(errno));
    size_t size = (size_t)status.st_size;
    uint8_t *data = malloc(MAX(size, 1));
    bool ok = data && fread(data, 1, size, file) == size;
    fclose(file);
    fprintf(stderr, "%s\n", path);
    if (ok) LLVMFuzzerTestOneInput(data, size);
    free(data);
    return ok || FAIL(error, "%s: cannot be read", path);
}

static bool replay_folder(const char *folder, struct error *error)
{
    char pattern[PATH_MAX];
    if (!path_join(pattern, folder, "*", error)) return false;
    glob_t found;
    bool ok = glob(pattern, 0, NULL, &found) == 0 || FAIL(error, "%s holds no seeds", folder);
    for (size_t i = 0; ok && i < found.gl_pathc; i++)
        ok = replay(found.gl_pathv[i], error);
    globfree(&found);
    return ok;
}

int main(int argument_count, char **arguments)
{
    struct error error;
    if (argument_count == 2 ? replay_folder(arguments[1], &error)
                            : FAIL(&error, "usage: %s FOLDER", arguments[0]))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", error.message);
    return EXIT_FAILURE;
}
