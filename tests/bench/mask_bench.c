/* Times masks with the tokenizer in FOLDER, for each case in FILE: a JSON object like
 * tests/model/grammar/schemas.json. Every reply starts with a new matcher, so nothing is cached
 * from an earlier one. Times are processor time, for a mask and the advance after it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/token_mask.h"
#include "model/grammar/matcher.h"
#include "model/json_file.h"
#include "tests/bench/clock.h"

enum { ROUNDS = 5, RANDOM_WALKS = 10, LONGEST_WALK = 200 };

struct bench {
    struct tokenizer *tokenizer;
    struct lexicon *lexicon;
    uint32_t vocab_size, end_token;
    uint32_t *mask;
    struct error error;
};

struct tally {
    double total_us, worst_us;
    size_t token_count;
};

static void tally_add(struct tally *sum, struct tally more)
{
    sum->total_us += more.total_us;
    sum->worst_us = MAX(sum->worst_us, more.worst_us);
    sum->token_count += more.token_count;
}

/* Each allowed token is as likely as any other. */
static uint32_t random_token(const struct bench *bench, uint64_t bits)
{
    uint32_t count = 0, word = 0;
    for (uint32_t i = 0; i < token_mask_words(bench->vocab_size); i++)
        count += __builtin_popcount(bench->mask[i]);
    uint32_t skipped = bits % MAX(count, 1);
    for (; skipped >= (uint32_t)__builtin_popcount(bench->mask[word]); word++)
        skipped -= __builtin_popcount(bench->mask[word]);
    uint32_t rest = bench->mask[word];
    for (; skipped; skipped--)
        rest &= rest - 1;
    return MASK_WORD_BITS * word + __builtin_ctz(rest);
}

/* Follows `tokens`, which end with the end token, or else walks at random. */
static bool time_reply(struct bench *bench, struct grammar *grammar, const uint32_t *tokens,
                       uint64_t seed, struct tally *tally)
{
    struct matcher *matcher = matcher_create(grammar);
    bool ok = matcher != NULL;
    for (uint32_t i = 0, token = UINT32_MAX;
         ok && token != bench->end_token && (tokens || i < LONGEST_WALK); i++) {
        double start_us = thread_us();
        if (i) matcher_advance(matcher, token);
        ok = matcher_mask(matcher, bench->mask) == MASK_WRITTEN;
        double us = thread_us() - start_us;
        tally_add(tally, (struct tally){us, us, 1});
        if (ok) token = tokens ? tokens[i] : random_token(bench, random_bits(seed, i));
        ok = ok && mask_has(bench->mask, token);
    }
    matcher_free(matcher);
    return ok || FAIL(&bench->error, "a reply could not go on");
}

static bool time_example(struct bench *bench, struct grammar *grammar, const json_t *example,
                         struct tally *tally)
{
    bool ok = true;
    for (int round = 0; ok && round < 2 * ROUNDS; round++) {
        struct buffer tokens = {0};
        char *text = json_dumps(example, JSON_ENCODE_ANY | JSON_INDENT(round % 2 * 2) |
                                             JSON_REAL_PRECISION(15));
        ok = text &&
             tokenizer_encode(bench->tokenizer, text_of(text), false, &tokens, &bench->error);
        buffer_append(&tokens, &bench->end_token, sizeof bench->end_token);
        ok = ok && !tokens.failed && time_reply(bench, grammar, (uint32_t *)tokens.data, 0, tally);
        buffer_free(&tokens);
        free(text);
    }
    return ok;
}

static struct grammar *compile(struct bench *bench, const json_t *schema)
{
    struct grammar_builder *builder = grammar_begin(bench->lexicon);
    if (!builder) return NULL;
    uint32_t end = grammar_add_point(builder);
    grammar_allow_end(builder, end);
    if (grammar_add_json(builder, GRAMMAR_START, schema, false, end, &bench->error))
        return grammar_finish(builder, &bench->error);
    grammar_abandon(builder);
    return NULL;
}

static void print_tallies(const struct tally tallies[2])
{
    for (int i = 0; i < 2; i++)
        printf(" %7zu %7.1f %7.0f", tallies[i].token_count,
               tallies[i].total_us / (double)MAX(tallies[i].token_count, 1), tallies[i].worst_us);
    printf("\n");
}

static bool time_case(struct bench *bench, const char *name, const json_t *item,
                      struct tally totals[2])
{
    struct tally tallies[2] = {0};
    double start_us = thread_us();
    struct grammar *grammar = compile(bench, json_object_get(item, "schema"));
    printf("%-20s %9.0f", name, thread_us() - start_us);
    const json_t *example = json_object_get(item, "example");
    bool ok = grammar && (!example || time_example(bench, grammar, example, &tallies[0]));
    for (int walk = 0; ok && walk < RANDOM_WALKS; walk++)
        ok = time_reply(bench, grammar, NULL, walk, &tallies[1]);
    print_tallies(tallies);
    if (!ok) fprintf(stderr, "%s: %s\n", name, bench->error.message);
    tally_add(&totals[0], tallies[0]);
    tally_add(&totals[1], tallies[1]);
    grammar_release(grammar);
    return ok;
}

static bool time_cases(struct bench *bench, json_t *cases)
{
    struct tally totals[2] = {0};
    bool ok = true;
    const char *name;
    json_t *item;
    printf("%-20s %9s %23s %23s\n", "microseconds", "", "example", "random walks");
    printf("%-20s %9s  tokens    mean   worst  tokens    mean   worst\n", "", "compile");
    json_object_foreach(cases, name, item) ok &= time_case(bench, name, item, totals);
    printf("%-20s %9s", "all", "");
    print_tallies(totals);
    return ok;
}

static bool open_bench(struct bench *bench, const char *folder)
{
    bench->tokenizer = tokenizer_load(folder, &bench->error);
    if (!bench->tokenizer) return false;
    if (!tokenizer_eos(bench->tokenizer, &bench->end_token))
        return FAIL(&bench->error, "%s: the tokenizer has no eos_token", folder);
    bench->vocab_size = tokenizer_size(bench->tokenizer);
    double start_us = thread_us();
    bench->lexicon =
        lexicon_create(bench->tokenizer, bench->vocab_size, &bench->end_token, 1, &bench->error);
    printf("lexicon of %u tokens: %.1f ms\n", bench->vocab_size, (thread_us() - start_us) / 1e3);
    bench->mask = calloc(token_mask_words(bench->vocab_size), sizeof *bench->mask);
    return bench->lexicon && (bench->mask || FAIL_NO_MEMORY(&bench->error));
}

int main(int argc, char **argv)
{
    struct bench bench = {.error = {"usage: mask_bench FOLDER FILE"}};
    json_t *cases = argc == 3 ? json_file_read(argv[2], &bench.error) : NULL;
    bool ok = cases && open_bench(&bench, argv[1]);
    if (!ok) fprintf(stderr, "%s\n", bench.error.message);
    ok = ok && time_cases(&bench, cases);
    json_decref(cases);
    free(bench.mask);
    lexicon_free(bench.lexicon);
    tokenizer_free(bench.tokenizer);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
