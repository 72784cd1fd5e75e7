#include "model/grammar/schema/term.h"

#include <math.h>

#include "model/grammar/schema/formats.h"

#define EXACT_DOUBLE_LIMIT 0x1p53L

unsigned term_types(struct reader *reader, uint32_t term)
{
    unsigned types = TYPE_ANY;
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        const json_t *names = term_keyword(reader, term, i, "type");
        if (names) types &= types_named(names);
    }
    return types;
}

const json_t *term_find(struct reader *reader, uint32_t term, const char *keyword)
{
    for (uint32_t i = 0; i < term_size(reader, term); i++)
        if (term_keyword(reader, term, i, keyword)) return term_schema(reader, term, i);
    return NULL;
}

struct range term_counts(struct reader *reader, uint32_t term, const char *least_keyword,
                         const char *most_keyword)
{
    struct range counts = {0, UNBOUNDED};
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        double least = json_number_value(term_keyword(reader, term, i, least_keyword));
        const json_t *most = term_keyword(reader, term, i, most_keyword);
        /* No reply is long enough to tell larger counts apart. */
        counts.low = MAX(counts.low, (uint32_t)fmin(least, INT32_MAX));
        if (most && json_number_value(most) < INT32_MAX)
            counts.high = MIN(counts.high, (uint32_t)json_number_value(most));
    }
    return counts;
}

long double exact_number(const json_t *number)
{
    if (json_is_integer(number)) return (long double)json_integer_value(number);
    return json_real_value(number);
}

/* The next value that a parser can give: a double, or else a larger integer. */
static long double just_above(long double bound)
{
    if (fabsl(bound) < EXACT_DOUBLE_LIMIT) return nextafter((double)bound, INFINITY);
    return isinf(bound) ? bound : fmaxl(bound + 1, nextafterl(bound, INFINITY));
}

/* With a `sign` of -1, finds the negative of an upper bound. */
static long double lower_bound(const json_t *included, const json_t *excluded, int sign)
{
    long double bound = included ? sign * exact_number(included) : -INFINITY;
    if (json_is_true(excluded)) return just_above(bound);
    if (json_is_number(excluded)) return fmaxl(bound, just_above(sign * exact_number(excluded)));
    return bound;
}

struct number_rule term_bounds(struct reader *reader, uint32_t term)
{
    struct number_rule rule = {.least = -INFINITY, .most = INFINITY};
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        long double least = lower_bound(term_keyword(reader, term, i, "minimum"),
                                        term_keyword(reader, term, i, "exclusiveMinimum"), 1);
        long double most = -lower_bound(term_keyword(reader, term, i, "maximum"),
                                        term_keyword(reader, term, i, "exclusiveMaximum"), -1);
        rule.least = fmaxl(rule.least, least);
        rule.most = fminl(rule.most, most);
        const struct integer_format *format =
            integer_format_find(json_text(term_keyword(reader, term, i, "format")));
        if (!format) continue;
        rule.least = fmaxl(rule.least, format->least);
        rule.most = fminl(rule.most, format->most);
    }
    return rule;
}

bool term_bounds_hold(struct reader *reader, uint32_t term, const json_t *number)
{
    struct number_rule bounds = term_bounds(reader, term);
    return exact_number(number) >= bounds.least && exact_number(number) <= bounds.most;
}

const json_t *term_find_unique(struct reader *reader, uint32_t term)
{
    for (uint32_t i = 0; i < term_size(reader, term); i++)
        if (json_is_true(term_keyword(reader, term, i, "uniqueItems")))
            return term_schema(reader, term, i);
    return NULL;
}

/* Older drafts write prefixItems and items as items and additionalItems. */
static const json_t *prefix_items(struct reader *reader, uint32_t term, uint32_t index)
{
    const json_t *items = term_keyword(reader, term, index, "items");
    return json_is_array(items) ? items : term_keyword(reader, term, index, "prefixItems");
}

uint32_t term_prefix_length(struct reader *reader, uint32_t term)
{
    size_t length = 0;
    for (uint32_t i = 0; i < term_size(reader, term); i++)
        length = MAX(length, json_array_size(prefix_items(reader, term, i)));
    return length;
}

uint32_t term_item(struct reader *reader, uint32_t term, uint32_t index)
{
    uint32_t choice = CHOICE_ANYTHING;
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        const json_t *schema = json_array_get(prefix_items(reader, term, i), index);
        if (!schema) schema = term_keyword(reader, term, i, "items");
        if (json_is_array(schema)) schema = term_keyword(reader, term, i, "additionalItems");
        choice = choice_of_both(reader, choice, choice_of(reader, schema));
    }
    return choice;
}

uint32_t term_property(struct reader *reader, uint32_t term, struct text name)
{
    uint32_t choice = CHOICE_ANYTHING;
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        if (!work_spend(reader->work, name.length / BYTES_PER_STEP)) return CHOICE_NOTHING;
        if (json_object_size(term_keyword(reader, term, i, "patternProperties")))
            reader_fail(reader, term_schema(reader, term, i),
                        "patternProperties is not supported beside named properties");
        const json_t *schema =
            json_object_getn(term_keyword(reader, term, i, "properties"), name.data, name.length);
        if (!schema) schema = term_keyword(reader, term, i, "additionalProperties");
        choice = choice_of_both(reader, choice, choice_of(reader, schema));
    }
    return choice;
}

uint32_t term_other_property(struct reader *reader, uint32_t term)
{
    uint32_t choice = CHOICE_ANYTHING;
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        const json_t *patterns = term_keyword(reader, term, i, "patternProperties");
        if (json_object_size(patterns) > 1)
            reader_fail(reader, term_schema(reader, term, i),
                        "patternProperties is supported with only one pattern");
        const json_t *schema = term_keyword(reader, term, i, "additionalProperties");
        FOR_EACH_MEMBER (patterns, cursor)
            schema = json_object_iter_value(cursor);
        choice = choice_of_both(reader, choice, choice_of(reader, schema));
    }
    return choice;
}

uint32_t term_property_names(struct reader *reader, uint32_t term)
{
    uint32_t choice = CHOICE_ANYTHING;
    for (uint32_t i = 0; i < term_size(reader, term); i++)
        choice = choice_of_both(reader, choice,
                                choice_of(reader, term_keyword(reader, term, i, "propertyNames")));
    return choice;
}

const json_t *schema_discriminator(const json_t *schema)
{
    const json_t *name = json_object_get(json_object_get(schema, "discriminator"), "propertyName");
    return json_is_string(name) && json_object_get(schema, "oneOf") ? name : NULL;
}
