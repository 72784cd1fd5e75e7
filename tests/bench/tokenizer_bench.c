/* Times the tokenizer in FOLDER on each FILE, for tools/bench_tokenizer.py. Prints the seconds of
 * processor time to load it, then for each file the least seconds to encode it and its ids. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/text_file.h"
#include "model/tokenizer/tokenizer.h"

enum { ROUNDS = 5 };

static double seconds_since(clock_t start)
{
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

static bool time_file(const struct tokenizer *tokenizer, const char *path, struct error *error)
{
    struct buffer text = {0}, ids = {0};
    bool ok = text_file_read(path, &text, error);
    double least_seconds = 0;
    for (int round = 0; ok && round < ROUNDS; round++) {
        buffer_free(&ids);
        clock_t start = clock();
        ok = tokenizer_encode(tokenizer, buffer_text(&text), true, &ids, error);
        double seconds = seconds_since(start);
        if (round == 0 || seconds < least_seconds) least_seconds = seconds;
    }
    printf("%f", least_seconds);
    for (size_t i = 0; i < ids.length / sizeof(uint32_t); i++)
        printf(" %u", ((const uint32_t *)ids.data)[i]);
    printf("\n");
    buffer_free(&text);
    buffer_free(&ids);
    return ok;
}

int main(int argc, char **argv)
{
    struct error error = {"usage: tokenizer_bench FOLDER FILE..."};
    clock_t start = clock();
    struct tokenizer *tokenizer = argc > 2 ? tokenizer_load(argv[1], &error) : NULL;
    bool ok = tokenizer != NULL;
    if (ok) printf("%f\n", seconds_since(start));
    for (int i = 2; ok && i < argc; i++)
        ok = time_file(tokenizer, argv[i], &error);
    if (!ok) fprintf(stderr, "%s\n", error.message);
    tokenizer_free(tokenizer);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
