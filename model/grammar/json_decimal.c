/* A number is compared with its bounds digit by digit. */
#include "model/grammar/json_decimal.h"

enum {
    WHOLE_DIGITS = 19,
    EXACT_WHOLE_DIGITS = 15, /* a longer number has no fraction, so parsers do not round it */
    STEP_DIGITS = 4,         /* of a sixteenth */
    CHARACTER_STEPS = 2,
    FORM_STEPS = 128,
};

struct decimal {
    uint8_t digits[WHOLE_DIGITS + FRACTION_DIGITS];
    uint8_t whole_count;
    uint8_t needed_count; /* only zeros follow these */
};

/* What is allowed with one sign. */
struct magnitudes {
    bool exist;
    struct decimal least, most;
};

/* Has no padding, since it serves as a key. */
struct number_form {
    struct magnitudes by_sign[2];
    uint8_t fraction_digits;
    /* If `modulus` is not 0, it divides the number times 10 ^ scale_digits. */
    uint8_t scale_digits;
    uint32_t modulus;
};

enum phase { START, AFTER_SIGN, ZERO, WHOLE, FRACTION };

/* Has no padding, since it serves as a key. */
struct number_state {
    uint8_t phase, is_negative;
    int8_t to_least, to_most; /* the sign of the comparison of the digits so far */
    uint32_t count;           /* of the digits in this phase */
    uint32_t remainder;
};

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

static struct magnitudes magnitudes_of(struct fixed_range range)
{
    if (range.low > range.high) return (struct magnitudes){0};
    return (struct magnitudes){true, decimal_of(range.low), decimal_of(range.high)};
}

static void make_form(const struct decimal_rule *rule, struct number_form *form)
{
    memset(form, 0, sizeof *form);
    form->by_sign[0] = magnitudes_of(rule->positive);
    form->by_sign[1] = magnitudes_of(rule->negative);
    uint32_t scaled = rule->step;
    for (; scaled % STEP_UNIT; scaled *= 10)
        form->scale_digits++;
    form->modulus = scaled / STEP_UNIT;
    form->fraction_digits = rule->is_integer ? 0 : rule->step ? STEP_DIGITS : FRACTION_DIGITS;
}

static int8_t compare_digit(int8_t so_far, int digit, const struct decimal *bound, uint32_t index)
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
    if (state.phase != FRACTION && !end_whole_part(form, &state)) return false;
    if (!state.to_least && bounds->least.whole_count + state.count < bounds->least.needed_count)
        return false;
    if (!form->modulus) return true;
    for (uint32_t i = state.count; i < form->scale_digits; i++)
        state.remainder = 10 * state.remainder % form->modulus;
    return state.remainder == 0;
}

static bool take_character(const struct number_form *form, struct number_state *state,
                           char character)
{
    enum phase phase = state->phase;
    if (character >= '0' && character <= '9') {
        int digit = character - '0';
        if (phase == FRACTION) return take_fraction_digit(form, state, digit);
        return phase != ZERO && take_whole_digit(form, state, digit);
    }
    if (character == '.')
        return (phase == ZERO || phase == WHOLE) && state->count <= EXACT_WHOLE_DIGITS &&
               end_whole_part(form, state);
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
        for (const char *character = "-.0123456789"; *character; character++) {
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

uint32_t graph_add_decimal(struct grammar_builder *builder, const struct decimal_rule *rule)
{
    struct work *work = &builder->work;
    struct number_form form;
    make_form(rule, &form);
    work_spend(work, FORM_STEPS);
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
