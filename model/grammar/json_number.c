/* Parsers round monotonically, so a decimal between two that parse as the bounds also parses to a
 * value between them. A number is a plain decimal, or a mantissa from 1 to 10 and an exponent. */
#include "model/grammar/json_number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum { PRINTING_STEPS = 128 };

#define LARGEST_EXACT 1e15L
#define LEAST_SCIENTIFIC 1e-307
#define LARGEST_MANTISSA (10 * FIXED_ONE - 1)
#define NO_MAGNITUDES ((struct fixed_range){1, 0})

struct scientific {
    __int128 mantissa; /* fixed-point */
    int exponent;
};

/* A short decimal that parses as `magnitude`, which is finite. */
static struct scientific scientific_of(double magnitude, struct work *work)
{
    char text[DBL_DECIMAL_DIG + sizeof ".e-308"];
    int decimals = DBL_DIG - 2;
    do {
        work_spend(work, PRINTING_STEPS);
        snprintf(text, sizeof text, "%.*e", ++decimals, magnitude);
    } while (decimals < DBL_DECIMAL_DIG - 1 && strtod(text, NULL) != magnitude);
    struct scientific result = {0};
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at != '.') result.mantissa = 10 * result.mantissa + (*at - '0');
    for (; decimals < FRACTION_DIGITS; decimals++)
        result.mantissa *= 10;
    result.exponent = (int)strtol(at + 1, NULL, 10);
    return result;
}

/* The least fixed-point number that is sure to parse as `bound` or more. */
static __int128 fixed_at_least(long double bound, long double limit, struct work *work)
{
    if (bound > limit) return (__int128)limit * FIXED_ONE + 1;
    bound = fmaxl(bound, -limit);
    if (fabsl(bound) >= LARGEST_EXACT || bound == ceill(bound))
        return (__int128)ceill(bound) * FIXED_ONE;
    struct scientific number = scientific_of(fabs((double)bound), work);
    bool is_cut = false;
    for (; number.exponent > 0; number.exponent--)
        number.mantissa *= 10;
    for (; number.exponent < 0 && number.mantissa; number.exponent++, number.mantissa /= 10)
        is_cut |= number.mantissa % 10 != 0;
    return bound < 0 ? -number.mantissa : number.mantissa + is_cut;
}

static struct fixed_range magnitudes_between(long double least, long double most, long double limit,
                                             struct work *work)
{
    return (struct fixed_range){fixed_at_least(fmaxl(least, 0), limit, work),
                                -fixed_at_least(-most, limit, work)};
}

static uint32_t add_plain(struct grammar_builder *builder, const struct number_rule *rule)
{
    long double limit = rule->step ? LARGEST_WITH_STEP : (long double)INT64_MAX;
    long double most_negative = rule->is_integer ? fminl(rule->most, -1) : rule->most;
    struct decimal_rule plain = {magnitudes_between(rule->least, rule->most, limit, &builder->work),
                                 NO_MAGNITUDES, rule->step, rule->is_integer};
    if (rule->least < 0)
        plain.negative = magnitudes_between(-most_negative, -rule->least, limit, &builder->work);
    return graph_add_decimal(builder, &plain);
}

/* Ends the rule with a whole number from `least` to `most`, which may follow one more zero. */
static void add_exponent_digits(struct grammar_builder *builder, uint32_t from, int least, int most)
{
    struct decimal_rule rule = {
        {MAX(least, 0) * FIXED_ONE, most * FIXED_ONE}, NO_MAGNITUDES, .is_integer = true};
    uint32_t digits = graph_add_decimal(builder, &rule);
    if (digits == NO_ID) return;
    graph_add_empty(builder, from, digits);
    graph_add_bytes(builder, from, (struct range){'0', '0'}, digits);
}

/* The numbers with any of these mantissas and any exponent from `least` to `most`. */
static void add_band(struct grammar_builder *builder, uint32_t from, struct fixed_range mantissas,
                     int least, int most)
{
    if (least > most) return;
    uint32_t rule =
        graph_add_decimal(builder, &(struct decimal_rule){mantissas, .negative = NO_MAGNITUDES});
    if (rule == NO_ID) return;
    uint32_t mantissa = graph_then_call(builder, from, rule);
    uint32_t letter = graph_then_text(builder, mantissa, text_of("e"));
    grammar_add_text(builder, mantissa, text_of("E"), letter);
    if (least <= 0)
        add_exponent_digits(builder, graph_then_text(builder, letter, text_of("-")), -most, -least);
    if (most < 0) return;
    uint32_t sign = graph_then_text(builder, letter, text_of("+"));
    graph_add_empty(builder, letter, sign);
    add_exponent_digits(builder, sign, least, most);
}

/* A bound may be an integer that no double holds. */
static double double_at_least(long double bound)
{
    return (double)bound < bound ? nextafter((double)bound, INFINITY) : (double)bound;
}

/* Only the first and the last exponent limit the mantissa. Returns whether there is any number. */
static bool add_scientific(struct grammar_builder *builder, uint32_t start, const char *sign,
                           long double least_magnitude, long double most_magnitude)
{
    double least = double_at_least(fmaxl(least_magnitude, LEAST_SCIENTIFIC));
    double most = -double_at_least(-most_magnitude);
    if (least > most || isinf(least)) return false;
    struct scientific low = scientific_of(least, &builder->work);
    struct scientific high = {LARGEST_MANTISSA, DBL_MAX_10_EXP - 1};
    if (!isinf(most) || low.exponent > high.exponent)
        high = scientific_of(fmin(most, DBL_MAX), &builder->work);
    uint32_t from = graph_then_text(builder, start, text_of(sign));
    if (low.exponent == high.exponent) {
        add_band(builder, from, (struct fixed_range){low.mantissa, high.mantissa}, low.exponent,
                 low.exponent);
        return true;
    }
    bool is_low_partial = low.mantissa > FIXED_ONE,
         is_high_partial = high.mantissa < LARGEST_MANTISSA;
    if (is_low_partial)
        add_band(builder, from, (struct fixed_range){low.mantissa, LARGEST_MANTISSA}, low.exponent,
                 low.exponent);
    if (is_high_partial)
        add_band(builder, from, (struct fixed_range){FIXED_ONE, high.mantissa}, high.exponent,
                 high.exponent);
    add_band(builder, from, (struct fixed_range){FIXED_ONE, LARGEST_MANTISSA},
             low.exponent + is_low_partial, high.exponent - is_high_partial);
    return true;
}

static uint32_t add_both_forms(struct grammar_builder *builder, const struct number_rule *rule)
{
    uint32_t start = grammar_add_point(builder), plain = add_plain(builder, rule);
    if (plain != NO_ID) graph_add_empty(builder, start, plain);
    bool has_positive = add_scientific(builder, start, "", rule->least, rule->most);
    bool has_negative = add_scientific(builder, start, "-", -rule->most, -rule->least);
    return plain != NO_ID || has_positive || has_negative ? start : NO_ID;
}

uint32_t graph_add_number(struct grammar_builder *builder, const struct number_rule *rule)
{
    if (rule->is_integer || rule->step) return add_plain(builder, rule);
    /* A long double has padding, so only bounds that are doubles can serve as a key. */
    double key[] = {(double)rule->least, (double)rule->most};
    if (key[0] != rule->least || key[1] != rule->most) return add_both_forms(builder, rule);
    uint32_t known_count = interner_count(&builder->number_nodes);
    uint32_t id = interner_add(&builder->number_nodes, key, sizeof key, &builder->work);
    if (id == known_count) {
        uint32_t node = add_both_forms(builder, rule);
        interner_entry(&builder->number_nodes, id)->value = node;
    }
    return work_failed(&builder->work) ? NO_ID : interner_entry(&builder->number_nodes, id)->value;
}
