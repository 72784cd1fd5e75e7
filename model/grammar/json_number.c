/* A number is compared with its bounds digit by digit. Parsers round monotonically, so a decimal
 * between two that parse as the bounds also parses to a value between them. */
#include "model/grammar/json_number.h"

#include <math.h>
#include <stdio.h>

enum {
    WHOLE_DIGITS = 19,
    FRACTION_DIGITS = 18,
    EXACT_WHOLE_DIGITS = 15, /* a longer number has no fraction, so parsers do not round it */
    STEP_DIGITS = 4,         /* of a sixteenth */
    LARGEST_EXPONENT = 99,
    CHARACTER_STEPS = 2,
};

#define FIXED_ONE ((__int128)1000000000000000000) /* 10 ^ FRACTION_DIGITS */
#define LARGEST_EXACT 1e15L
#define LARGEST_WITH_STEP 1e14L /* so that a double still holds its sixteenths */

struct decimal {
    uint8_t digits[WHOLE_DIGITS + FRACTION_DIGITS];
    uint8_t whole_count;
    uint8_t needed_count; /* only zeros follow these */
};

/* What is allowed with one sign. */
struct magnitudes {
    bool exist;
    struct decimal least, most;
    int8_t least_exponent, most_exponent; /* with any mantissa from 1 to 10 */
};

/* Has no padding, since it serves as a key. */
struct number_form {
    struct magnitudes by_sign[2];
    uint8_t fraction_digits;
    /* If `modulus` is not 0, it divides the number times 10 ^ scale_digits. */
    uint8_t scale_digits;
    uint32_t modulus;
};

enum phase { START, AFTER_SIGN, ZERO, WHOLE, FRACTION, AFTER_E, EXPONENT };

/* Has no padding, since it serves as a key. */
struct number_state {
    uint8_t phase, is_negative;
    uint8_t count;             /* of the digits in this phase */
    int8_t to_least, to_most;  /* the sign of the comparison of the digits so far */
    uint8_t may_have_exponent; /* the whole part is one digit, and not 0 */
    int8_t exponent_sign, exponent;
    uint32_t remainder;
};

/* The least fixed-point number that is sure to parse as `bound` or more. */
static __int128 fixed_at_least(long double bound, long double limit)
{
    if (bound > limit) return (__int128)limit * FIXED_ONE + 1;
    bound = fmaxl(bound, -limit);
    if (fabsl(bound) >= LARGEST_EXACT) return (__int128)ceill(bound) * FIXED_ONE;
    char text[WHOLE_DIGITS + FRACTION_DIGITS + sizeof "-."];
    int precision = -1;
    do
        snprintf(text, sizeof text, "%.*f", ++precision, (double)bound);
    while (precision < FRACTION_DIGITS && strtod(text, NULL) != bound);
    __int128 fixed = 0;
    for (const char *digit = text; *digit; digit++)
        if (*digit >= '0') fixed = 10 * fixed + (*digit - '0');
    for (; precision < FRACTION_DIGITS; precision++)
        fixed *= 10;
    return (bound < 0 ? -fixed : fixed) + (strtod(text, NULL) < bound);
}

static struct decimal decimal_of(__int128 fixed)
{
    struct decimal decimal = {.whole_count = 1};
    for (__int128 whole = fixed / FIXED_ONE; whole >= 10; whole /= 10)
        decimal.whole_count++;
    for (int i = decimal.whole_count + FRACTION_DIGITS; i-- > 0; fixed /= 10) {
        decimal.digits[i] = fixed % 10;
        if (decimal.digits[i] && !decimal.needed_count) decimal.needed_count = i + 1;
    }
    return decimal;
}

static struct magnitudes magnitudes_between(long double least, long double most, long double limit)
{
    __int128 low = fixed_at_least(fmaxl(least, 0), limit), high = -fixed_at_least(-most, limit);
    if (low > high) return (struct magnitudes){0};
    struct magnitudes result = {true, decimal_of(low), decimal_of(high), -LARGEST_EXPONENT,
                                LARGEST_EXPONENT};
    if (least > 0) result.least_exponent = fmaxl(floorl(log10l(least)) + 1, -LARGEST_EXPONENT);
    result.most_exponent =
        fmaxl(fminl(floorl(log10l(most) - 1e-9L) - 1, LARGEST_EXPONENT), -LARGEST_EXPONENT - 1);
    return result;
}

static void make_form(const struct number_rule *rule, struct number_form *form)
{
    memset(form, 0, sizeof *form);
    long double limit = rule->step ? LARGEST_WITH_STEP : (long double)INT64_MAX;
    form->by_sign[0] = magnitudes_between(rule->least, rule->most, limit);
    long double most_negative = rule->is_integer ? fminl(rule->most, -1) : rule->most;
    if (rule->least < 0) form->by_sign[1] = magnitudes_between(-most_negative, -rule->least, limit);
    uint32_t scaled = rule->step;
    for (; scaled % STEP_UNIT; scaled *= 10)
        form->scale_digits++;
    form->modulus = scaled / STEP_UNIT;
    form->fraction_digits = rule->is_integer ? 0 : rule->step ? STEP_DIGITS : FRACTION_DIGITS;
}

static int8_t compare_digit(int8_t so_far, int digit, const struct decimal *bound, int index)
{
    return so_far ? so_far : (digit > bound->digits[index]) - (digit < bound->digits[index]);
}

static bool take_whole_digit(const struct number_form *form, struct number_state *state, int digit)
{
    const struct magnitudes *bounds = &form->by_sign[state->is_negative];
    if (!bounds->exist || state->count == bounds->most.whole_count) return false;
    state->to_least = state->count >= bounds->least.whole_count
                          ? 1
                          : compare_digit(state->to_least, digit, &bounds->least, state->count);
    state->to_most = compare_digit(state->to_most, digit, &bounds->most, state->count);
    state->phase = state->count || digit ? WHOLE : ZERO;
    state->may_have_exponent = !state->count && digit && form->fraction_digits && !form->modulus;
    state->count++;
    if (form->modulus) state->remainder = (10 * state->remainder + digit) % form->modulus;
    return true;
}

/* Whole parts of different lengths compare by length. */
static bool end_whole_part(const struct number_form *form, struct number_state *state)
{
    const struct magnitudes *bounds = &form->by_sign[state->is_negative];
    if (state->count < bounds->least.whole_count) state->to_least = -1;
    if (state->count < bounds->most.whole_count) state->to_most = -1;
    state->phase = FRACTION;
    state->count = 0;
    return state->to_least >= 0 && state->to_most <= 0;
}

static bool take_fraction_digit(const struct number_form *form, struct number_state *state,
                                int digit)
{
    const struct decimal *least = &form->by_sign[state->is_negative].least;
    const struct decimal *most = &form->by_sign[state->is_negative].most;
    if (state->count == form->fraction_digits) return false;
    state->to_least =
        compare_digit(state->to_least, digit, least, least->whole_count + state->count);
    state->to_most = compare_digit(state->to_most, digit, most, most->whole_count + state->count);
    state->count++;
    if (form->modulus && state->count > form->scale_digits && digit) return false;
    if (form->modulus && state->count <= form->scale_digits)
        state->remainder = (10 * state->remainder + digit) % form->modulus;
    return state->to_least >= 0 && state->to_most <= 0;
}

static bool is_complete(const struct number_form *form, struct number_state state)
{
    const struct magnitudes *bounds = &form->by_sign[state.is_negative];
    if (state.phase < ZERO || !state.count) return false;
    if (state.phase == EXPONENT)
        return state.exponent >= bounds->least_exponent && state.exponent <= bounds->most_exponent;
    if (state.phase != FRACTION && !end_whole_part(form, &state)) return false;
    if (!state.to_least && bounds->least.whole_count + state.count < bounds->least.needed_count)
        return false;
    if (!form->modulus) return true;
    for (int i = state.count; i < form->scale_digits; i++)
        state.remainder = 10 * state.remainder % form->modulus;
    return state.remainder == 0;
}

static bool take_exponent_digit(const struct number_form *form, struct number_state *state,
                                int digit)
{
    if (state->count == 2) return false;
    state->phase = EXPONENT;
    state->exponent = 10 * state->exponent + state->exponent_sign * digit;
    if (++state->count < 2) return true;
    /* All complete exponents share one state. */
    bool ok = is_complete(form, *state);
    state->exponent = form->by_sign[state->is_negative].least_exponent;
    return ok;
}

static bool take_character(const struct number_form *form, struct number_state *state,
                           char character)
{
    enum phase phase = state->phase;
    if (character >= '0' && character <= '9') {
        int digit = character - '0';
        if (phase >= AFTER_E) return take_exponent_digit(form, state, digit);
        if (phase == FRACTION) return take_fraction_digit(form, state, digit);
        return phase != ZERO && take_whole_digit(form, state, digit);
    }
    if (character == '.')
        return (phase == ZERO || phase == WHOLE) && state->count <= EXACT_WHOLE_DIGITS &&
               end_whole_part(form, state);
    if (character == 'e' || character == 'E') {
        bool ok = state->may_have_exponent && is_complete(form, *state);
        *state = (struct number_state){AFTER_E, state->is_negative, .exponent_sign = 1};
        return ok;
    }
    if (phase == AFTER_E) {
        state->phase = EXPONENT;
        state->exponent_sign = character == '-' ? -1 : 1;
        return true;
    }
    *state = (struct number_state){.phase = AFTER_SIGN, .is_negative = true};
    return phase == START && character == '-';
}

static void explore(const struct number_form *form, struct char_dfa *dfa, struct work *work)
{
    struct interner states = {0};
    struct number_state state = {0};
    interner_add(&states, &state, sizeof state, work);
    for (uint32_t id = 0; id < interner_count(&states) && !work_failed(work); id++) {
        memcpy(&state, interner_key(&states, id), sizeof state);
        char_dfa_add_state(dfa, is_complete(form, state), work);
        for (const char *character = "+-.0123456789Ee"; *character; character++) {
            struct number_state next = state;
            if (work_spend(work, CHARACTER_STEPS) && take_character(form, &next, *character))
                char_dfa_add_edge(dfa, (struct range){*character, *character},
                                  interner_add(&states, &next, sizeof next, work), work);
        }
    }
    interner_free(&states);
}

/* Leaves out the edges after which no number can be finished. */
static uint32_t add_live_states(struct grammar_builder *builder, const struct char_dfa *dfa,
                                const uint32_t *distances)
{
    uint32_t first = builder->node_count;
    for (uint32_t id = 0; id < char_dfa_size(dfa); id++) {
        const struct char_state *state = char_dfa_state(dfa, id);
        uint32_t node = grammar_add_point(builder);
        if (state->accepts) graph_add_empty(builder, node, NODE_RETURN);
        for (uint32_t i = state->first_edge; i < state->end_edge; i++) {
            const struct char_edge *edge = char_dfa_edge(dfa, i);
            if (distances[edge->to] != UNREACHABLE)
                graph_add_bytes(builder, node, edge->characters, first + edge->to);
        }
    }
    return first;
}

uint32_t graph_add_number(struct grammar_builder *builder, const struct number_rule *rule)
{
    struct work *work = &builder->work;
    struct number_form form;
    make_form(rule, &form);
    uint32_t known_count = interner_count(&builder->number_nodes);
    uint32_t id = interner_add(&builder->number_nodes, &form, sizeof form, work);
    if (id == NO_ID) return NO_ID;
    uint32_t *node = &interner_entry(&builder->number_nodes, id)->value;
    if (id < known_count) return *node;

    struct char_dfa dfa = {0};
    explore(&form, &dfa, work);
    uint32_t *distances = work_allocate(work, char_dfa_size(&dfa), sizeof *distances);
    if (distances && char_dfa_distances(&dfa, distances, work) && distances[0] != UNREACHABLE)
        *node = add_live_states(builder, &dfa, distances);
    free(distances);
    char_dfa_free(&dfa);
    return *node;
}
