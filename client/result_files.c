#include "client/result_files.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/json_parse.h"
#include "base/text_file.h"
#include "client/json_values.h"
#include "client/report.h"
#include "client/result.h"

enum { SIGNIFICANT_DIGITS = 10 };

static bool fail_on_file(const char *path, struct error *error)
{
    return FAIL(error, "%s: %s", path, strerror(errno));
}

static const char *spell_path(char path[PATH_MAX], struct text text)
{
    snprintf(path, PATH_MAX, "%.*s", (int)text.length, text.data);
    return path;
}

/* `other_path` may be NULL. */
static bool is_same_file(const char *path, const char *other_path)
{
    struct stat one, other;
    return other_path && stat(path, &one) == 0 && stat(other_path, &other) == 0 &&
           S_ISREG(one.st_mode) && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static bool is_input(const char *path, const struct bench_options *options)
{
    char input[PATH_MAX];
    for (uint32_t i = 0; i < options->saved_results.count; i++)
        if (is_same_file(path, spell_path(input, options->saved_results.names[i]))) return true;
    return is_same_file(path, options->dataset_path);
}

/* Leaves the file as it was, or absent. `other_output` may be NULL. */
static bool check_output(const char *path, const char *other_output,
                         const struct bench_options *options, struct error *error)
{
    if (is_input(path, options))
        return FAIL(error, "%s: is an input, and would be overwritten", path);
    struct stat status;
    bool is_new = lstat(path, &status) != 0;
    FILE *file = fopen(path, "a");
    if (!file) return fail_on_file(path, error);
    fclose(file);
    bool is_shared = is_same_file(path, other_output);
    if (is_new) unlink(path);
    return !is_shared || FAIL(error, "%s: cannot hold both the results and the report", path);
}

static bool choose_json_path(struct result_files *files, const struct bench_options *options,
                             struct error *error)
{
    char date[DATE_BYTES], dated[sizeof "bench-.json" + DATE_BYTES];
    result_spell_date(date);
    snprintf(dated, sizeof dated, "bench-%s.json", date);
    const char *name = options->result_filename ? options->result_filename : dated;
    const char *folder = name[0] == '/' ? NULL : options->result_folder;
    int length = snprintf(files->json_path, sizeof files->json_path, "%s%s%s", folder ? folder : "",
                          folder ? "/" : "", name);
    if ((size_t)length >= sizeof files->json_path)
        return FAIL(error, "the result's path is too long");
    return !folder || folders_make_parents(files->json_path, error);
}

bool result_files_prepare(struct result_files *files, const struct bench_options *options,
                          struct error *error)
{
    *files = (struct result_files){.report_path = options->report_path};
    if (options->save_result &&
        !(choose_json_path(files, options, error) &&
          check_output(files->json_path, files->report_path, options, error)))
        return false;
    return !files->report_path || check_output(files->report_path, NULL, options, error);
}

static void write_json(const json_t *value, FILE *file)
{
    json_dumpf(value, file, JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
    fputc('\n', file);
}

static bool write_file(const char *path, void (*write_value)(const json_t *, FILE *),
                       const json_t *value, struct error *error)
{
    FILE *file = fopen(path, "w");
    if (!file) return fail_on_file(path, error);
    write_value(value, file);
    bool is_written = !ferror(file);
    return (fclose(file) == 0 && is_written) || fail_on_file(path, error);
}

bool result_files_write(const struct result_files *files, const json_t *results, bool is_list,
                        struct error *error)
{
    const json_t *saved = is_list ? results : json_array_get(results, 0);
    return (!files->json_path[0] || write_file(files->json_path, write_json, saved, error)) &&
           (!files->report_path || write_file(files->report_path, report_write, results, error));
}

static bool add_saved_run(json_t *run, const char *path, json_t *results, struct error *error)
{
    if (isnan(number_in(run, "output_throughput")))
        return FAIL(error, "%s: not a result of sluice bench or vllm bench serve", path);
    bool has_label = json_is_string(json_object_get(run, "label")) ||
                     json_object_set_new(run, "label", string_of(text_of(basename(path)))) == 0;
    return (has_label && json_array_append(results, run) == 0) || FAIL_NO_MEMORY(error);
}

bool result_files_read(struct text path_text, json_t *results, struct error *error)
{
    char path[PATH_MAX];
    struct buffer content = {0};
    json_error_t fault;
    bool is_read = text_file_read(spell_path(path, path_text), &content, error);
    json_t *saved = is_read ? json_parse(buffer_text(&content), &fault) : NULL;
    buffer_free(&content);
    if (!is_read) return false;
    if (!saved)
        return FAIL(error, "%s: not valid JSON at line %d: %s", path, fault.line, fault.text);
    bool ok = json_array_size(saved) > 0 || add_saved_run(saved, path, results, error);
    for (size_t i = 0; ok && i < json_array_size(saved); i++)
        ok = add_saved_run(json_array_get(saved, i), path, results, error);
    json_decref(saved);
    return ok;
}
