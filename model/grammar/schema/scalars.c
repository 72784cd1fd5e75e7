#include "model/grammar/schema/scalars.h"

#include <math.h>

#include "model/grammar/schema/strings.h"

static uint32_t least_common_multiple(uint32_t a, uint32_t b)
{
    uint32_t divisor = a;
    for (uint32_t rest = b; rest;) {
        uint32_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return a / divisor * b;
}

static uint32_t read_step(struct reader *reader, uint32_t term, bool is_integer)
{
    uint32_t step = 0;
    for (uint32_t i = 0; i < term_size(reader, term) && !reader_failed(reader); i++) {
        double factor = json_number_value(term_keyword(reader, term, i, "multipleOf"));
        double units = factor * STEP_UNIT;
        if (!factor) continue;
        bool is_exact = units == floor(units) && units <= LARGEST_STEP;
        if (is_exact)
            step = least_common_multiple(step ? step : is_integer ? STEP_UNIT : 1, (uint32_t)units);
        if (!is_exact || step > LARGEST_STEP)
            reader_fail(reader, term_schema(reader, term, i),
                        "multipleOf %g is not supported: it must be a multiple of 1/%d, up to %d",
                        factor, STEP_UNIT, LARGEST_STEP / STEP_UNIT);
    }
    return step;
}

static bool add_numbers(struct reader *reader, uint32_t term, bool is_integer, uint32_t start)
{
    struct number_rule rule = term_bounds(reader, term);
    rule.is_integer = is_integer;
    rule.step = read_step(reader, term, is_integer);
    uint32_t node = reader_failed(reader) ? NO_ID : graph_add_number(reader->builder, &rule);
    if (node != NO_ID) graph_add_empty(reader->builder, start, node);
    bool is_far_out = rule.least > LARGEST_WITH_STEP || rule.most < -LARGEST_WITH_STEP;
    if (node == NO_ID && is_far_out && rule.least <= rule.most)
        reader_fail(reader, term_schema(reader, term, 0),
                    "its %s leaves only numbers that are too long to write",
                    rule.least > 0 ? "minimum" : "maximum");
    return node != NO_ID;
}

static bool add_strings(struct reader *reader, uint32_t term, uint32_t start)
{
    struct string_demands demands = demands_of_term(reader, term);
    uint32_t node = demands_compile(reader, &demands).node;
    if (node != NO_ID) grammar_add_text(reader->builder, start, text_of("\""), node);
    return node != NO_ID;
}

bool add_scalars(struct reader *reader, uint32_t term, uint32_t start)
{
    unsigned types = term_types(reader, term);
    if (types & TYPE_NULL) grammar_add_text(reader->builder, start, text_of("null"), NODE_RETURN);
    if (types & TYPE_BOOLEAN) {
        grammar_add_text(reader->builder, start, text_of("true"), NODE_RETURN);
        grammar_add_text(reader->builder, start, text_of("false"), NODE_RETURN);
    }
    bool has_numbers =
        types & TYPE_INTEGER && add_numbers(reader, term, !(types & TYPE_FRACTION), start);
    bool has_strings = types & TYPE_STRING && add_strings(reader, term, start);
    return types & (TYPE_NULL | TYPE_BOOLEAN) || has_numbers || has_strings;
}
