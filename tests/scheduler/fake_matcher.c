#include "tests/scheduler/fake_matcher.h"

#include <stdlib.h>

#include "tests/support/testing.h"

struct matcher {
    struct grammar grammar;
};

enum mask_result fake_grammar_mask(const struct grammar *grammar, uint32_t mask[FAKE_MASK_WORDS])
{
    if (grammar->tokens_until_stuck == 0) return MASK_STUCK;
    struct dice dice = {.seed = grammar->digest};
    bool is_forced = dice_one_in(&dice, 4);
    for (uint32_t i = 0; i < FAKE_MASK_WORDS; i++)
        mask[i] = is_forced ? 0 : (uint32_t)random_bits(grammar->digest, FAKE_VOCAB_SIZE + i);
    uint32_t token = dice_between(&dice, 0, FAKE_VOCAB_SIZE - 1);
    mask_add(mask, token);
    return MASK_WRITTEN;
}

void fake_grammar_advance(struct grammar *grammar, uint32_t token)
{
    uint32_t mask[FAKE_MASK_WORDS];
    assert_true(fake_grammar_mask(grammar, mask) == MASK_WRITTEN && mask_has(mask, token));
    grammar->digest = random_bits(grammar->digest, token);
    grammar->tokens_until_stuck--;
}

struct matcher *fake_create(struct grammar *grammar) __asm__("__wrap_matcher_create");
void fake_free(struct matcher *matcher) __asm__("__wrap_matcher_free");
enum mask_result fake_mask(struct matcher *matcher, uint32_t *mask) __asm__("__wrap_matcher_mask");
void fake_advance(struct matcher *matcher, uint32_t token) __asm__("__wrap_matcher_advance");
uint64_t fake_collect_steps(struct matcher *matcher) __asm__("__wrap_matcher_collect_steps");

struct matcher *fake_create(struct grammar *grammar)
{
    struct matcher *matcher = malloc(sizeof *matcher);
    if (matcher) matcher->grammar = *grammar;
    return matcher;
}

void fake_free(struct matcher *matcher)
{
    free(matcher);
}

enum mask_result fake_mask(struct matcher *matcher, uint32_t *mask)
{
    return fake_grammar_mask(&matcher->grammar, mask);
}

void fake_advance(struct matcher *matcher, uint32_t token)
{
    fake_grammar_advance(&matcher->grammar, token);
}

uint64_t fake_collect_steps(struct matcher *matcher)
{
    return matcher->grammar.steps_per_mask;
}
