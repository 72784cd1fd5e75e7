/* A file is a 64-bit little-endian length, a JSON header of that length, and the tensors' bytes. */
#include "model/safetensors.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/dtype.h"
#include "model/path.h"
#include "model/shard_index.h"

enum { MAX_HEADER_BYTES = 100 * 1000 * 1000 }; /* the format's own limit */
enum { SHAPE_TEXT_BYTES = MAX_TENSOR_RANK * sizeof " x -9223372036854775808" };

struct shard {
    struct shard *next;
    char path[PATH_MAX];
    char *map;
    size_t map_bytes;
    size_t data_start;
    json_t *header;
};

struct safetensors {
    char path[PATH_MAX]; /* of the index, or of the only shard */
    struct shard *shards;
};

static bool map_descriptor(struct shard *shard, int descriptor, struct error *error)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0) return FAIL(error, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode)) return FAIL(error, "not a regular file");
    size_t bytes = (size_t)status.st_size;
    if (bytes < sizeof(uint64_t)) return FAIL(error, "cut off before its header");
    void *map = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (map == MAP_FAILED) return FAIL(error, "cannot be mapped: %s", strerror(errno));
    shard->map = map;
    shard->map_bytes = bytes;
    return true;
}

static int open_shard(const struct shard *shard)
{
    return open(shard->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO would block */
}

static bool map_file(struct shard *shard, struct error *error)
{
    int descriptor = open_shard(shard);
    if (descriptor < 0) return FAIL(error, "%s", strerror(errno));
    bool ok = map_descriptor(shard, descriptor, error);
    close(descriptor);
    return ok;
}

static bool parse_header(struct shard *shard, struct error *error)
{
    uint64_t length;
    memcpy(&length, shard->map, sizeof length);
    length = le64toh(length);
    if (length > MAX_HEADER_BYTES) return FAIL(error, "not a safetensors file");
    shard->data_start = sizeof length + length;
    if (shard->data_start > shard->map_bytes) return FAIL(error, "cut off within its header");
    json_error_t fault;
    shard->header = json_loadb(shard->map + sizeof length, length, JSON_REJECT_DUPLICATES, &fault);
    if (!shard->header) return FAIL(error, "the header is not valid JSON: %s", fault.text);
    if (!json_is_object(shard->header)) return FAIL(error, "the header is not a JSON object");
    json_object_del(shard->header, "__metadata__");
    return true;
}

static bool read_offsets(json_t *entry, json_int_t *begin, json_int_t *end)
{
    return json_unpack(entry, "{s:[II!]}", "data_offsets", begin, end) == 0 && *begin >= 0 &&
           *begin <= *end;
}

static bool check_offsets(const struct shard *shard, struct error *error)
{
    const char *name;
    json_t *entry;
    json_object_foreach(shard->header, name, entry)
    {
        json_int_t begin, end;
        if (!read_offsets(entry, &begin, &end))
            return FAIL(error, "tensor %s has no valid data_offsets", name);
        if ((uint64_t)end > shard->map_bytes - shard->data_start)
            return FAIL(error, "cut off at %zu bytes, before the end of tensor %s",
                        shard->map_bytes, name);
    }
    return true;
}

static bool add_shard(struct safetensors *files, const char *path, struct error *error)
{
    struct shard *shard = calloc(1, sizeof *shard);
    if (!shard) return FAIL_NO_MEMORY(error);
    shard->next = files->shards;
    files->shards = shard;
    snprintf(shard->path, sizeof shard->path, "%s", path);
    if (map_file(shard, error) && parse_header(shard, error) && check_offsets(shard, error))
        return true;
    return FAIL_IN(error, "%s", path);
}

static bool add_listed_shards(struct safetensors *files, const char *folder, struct error *error)
{
    json_t *names = shard_index_read(files->path, error);
    bool ok = names != NULL;
    char path[PATH_MAX];
    for (void *at = json_object_iter(names); ok && at; at = json_object_iter_next(names, at))
        ok = path_join(path, folder, json_object_iter_key(at), error) &&
             add_shard(files, path, error);
    json_decref(names);
    return ok;
}

static bool add_shards(struct safetensors *files, const char *folder, struct error *error)
{
    char single[PATH_MAX];
    if (!path_join(single, folder, WEIGHTS_FILE, error) ||
        !path_join(files->path, folder, WEIGHTS_INDEX_FILE, error))
        return false;
    if (access(single, F_OK) == 0 || access(files->path, F_OK) != 0) {
        memcpy(files->path, single, strlen(single) + 1);
        return add_shard(files, single, error);
    }
    return add_listed_shards(files, folder, error);
}

struct safetensors *safetensors_open(const char *folder, struct error *error)
{
    struct safetensors *files = calloc(1, sizeof *files);
    if (!files) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    if (add_shards(files, folder, error)) return files;
    safetensors_close(files);
    return NULL;
}

void safetensors_close(struct safetensors *files)
{
    if (!files) return;
    while (files->shards) {
        struct shard *shard = files->shards;
        files->shards = shard->next;
        if (shard->map) munmap(shard->map, shard->map_bytes);
        json_decref(shard->header);
        free(shard);
    }
    free(files);
}

/* As in transformers, the index only lists the shards: their headers say what they hold. */
static const struct shard *shard_with(const struct safetensors *files, const char *name)
{
    const struct shard *shard = files->shards;
    while (shard && !json_object_get(shard->header, name))
        shard = shard->next;
    return shard;
}

uint64_t safetensors_bytes(const struct safetensors *files)
{
    uint64_t bytes = 0;
    for (const struct shard *shard = files->shards; shard; shard = shard->next)
        bytes += shard->map_bytes;
    return bytes;
}

bool safetensors_has(const struct safetensors *files, const char *name)
{
    return shard_with(files, name) != NULL;
}

const char *safetensors_first_name(const struct safetensors *files,
                                   bool (*matches)(const char *name, const void *context),
                                   const void *context)
{
    const char *first = NULL;
    for (const struct shard *shard = files->shards; shard; shard = shard->next) {
        json_t *header = shard->header;
        for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
            const char *name = json_object_iter_key(at);
            if (matches(name, context) && (!first || strverscmp(name, first) < 0)) first = name;
        }
    }
    return first;
}

static bool read_dtype(const json_t *entry, bool of_bytes, enum sluice_dtype *dtype,
                       struct error *error)
{
    static const char *const names[] = {
        [SLUICE_BF16] = "BF16", [SLUICE_FP16] = "F16", [SLUICE_FP32] = "F32"};
    const char *name = json_string_value(json_object_get(entry, "dtype"));
    if (!name) return FAIL(error, "no dtype");
    if (of_bytes)
        return strcmp(name, "U8") == 0 || FAIL(error, "dtype %s is not supported (only U8)", name);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) != 0) continue;
        *dtype = (enum sluice_dtype)i;
        return true;
    }
    return FAIL(error, "dtype %s is not supported (only BF16, F16 and F32)", name);
}

static size_t rank_of(const struct tensor_shape *shape)
{
    size_t rank = 0;
    while (rank < MAX_TENSOR_RANK && shape->sizes[rank] > 0)
        rank++;
    return rank;
}

size_t tensor_shape_elements(const struct tensor_shape *shape)
{
    size_t elements = 1;
    for (size_t i = 0; i < rank_of(shape); i++)
        elements *= shape->sizes[i];
    return elements;
}

static void append_size(char text[SHAPE_TEXT_BYTES], json_int_t size)
{
    size_t length = strlen(text);
    snprintf(text + length, SHAPE_TEXT_BYTES - length, "%s%lld", length ? " x " : "", size);
}

static bool check_shape(const json_t *entry, const struct tensor_shape *shape, struct error *error)
{
    const json_t *sizes = json_object_get(entry, "shape");
    if (json_array_size(sizes) != rank_of(shape))
        return FAIL(error, "its shape has %zu dimensions, not %zu", json_array_size(sizes),
                    rank_of(shape));
    char stored[SHAPE_TEXT_BYTES] = "", implied[SHAPE_TEXT_BYTES] = "";
    for (size_t i = 0; i < rank_of(shape); i++) {
        append_size(stored, json_integer_value(json_array_get(sizes, i)));
        append_size(implied, shape->sizes[i]);
    }
    return strcmp(stored, implied) == 0 ||
           FAIL(error, "its shape is %s, but config.json implies %s", stored, implied);
}

static bool read_entry(const struct shard *shard, json_t *entry, const struct tensor_shape *shape,
                       struct stored_tensor *tensor, struct error *error)
{
    enum sluice_dtype dtype = SLUICE_BF16;
    if (!read_dtype(entry, shape->of_bytes, &dtype, error) || !check_shape(entry, shape, error))
        return false;
    size_t bytes = tensor_shape_elements(shape) * (shape->of_bytes ? 1 : dtype_bytes(dtype));
    json_int_t begin, end;
    if (!read_offsets(entry, &begin, &end) || (uint64_t)(end - begin) != bytes)
        return FAIL(error, "its data_offsets do not match its shape");
    *tensor = (struct stored_tensor){shard->map + shard->data_start + begin, bytes, dtype};
    return true;
}

bool safetensors_find(const struct safetensors *files, const char *name,
                      const struct tensor_shape *shape, struct stored_tensor *tensor,
                      struct error *error)
{
    const struct shard *shard = shard_with(files, name);
    if (!shard) return FAIL(error, "%s: tensor %s is missing", files->path, name);
    if (read_entry(shard, json_object_get(shard->header, name), shape, tensor, error)) return true;
    return FAIL_IN(error, "%s: tensor %s", shard->path, name);
}

void safetensors_release(const struct stored_tensor *tensor)
{
    size_t page_offset = (uintptr_t)tensor->data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)tensor->data - page_offset, page_offset + tensor->bytes, MADV_DONTNEED);
}

void safetensors_evict(const struct safetensors *files, const struct stored_tensor *tensor)
{
    safetensors_release(tensor);
    for (const struct shard *shard = files->shards; shard; shard = shard->next) {
        size_t offset = (uintptr_t)tensor->data - (uintptr_t)shard->map;
        int descriptor = offset < shard->map_bytes ? open_shard(shard) : -1;
        if (descriptor < 0) continue;
        posix_fadvise(descriptor, (off_t)offset, (off_t)tensor->bytes, POSIX_FADV_DONTNEED);
        close(descriptor);
    }
}

bool safetensors_equal(const struct stored_tensor *a, const struct stored_tensor *b)
{
    bool equal = a->dtype == b->dtype && memcmp(a->data, b->data, a->bytes) == 0;
    safetensors_release(a);
    safetensors_release(b);
    return equal;
}
