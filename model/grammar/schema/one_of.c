#include "model/grammar/schema/one_of.h"

#include "model/grammar/schema/constants.h"

/* How far down into properties and items a proof looks. */
enum { PROOF_DEPTH = 3 };

static bool is_surely_empty(struct reader *reader, uint32_t choice, const json_t *tag, int depth);

static bool is_property_impossible(struct reader *reader, uint32_t term, const json_t *name,
                                   int depth)
{
    return is_surely_empty(reader, term_property(reader, term, json_text(name)), NULL, depth - 1);
}

static bool has_no_objects(struct reader *reader, uint32_t term, const json_t *tag, int depth)
{
    if (tag && is_property_impossible(reader, term, tag, depth)) return true;
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        const json_t *required = term_keyword(reader, term, i, "required");
        for (size_t j = 0; j < json_array_size(required) && !reader_failed(reader); j++)
            if (is_property_impossible(reader, term, json_array_get(required, j), depth))
                return true;
    }
    return false;
}

static bool has_no_arrays(struct reader *reader, uint32_t term, int depth)
{
    struct range counts = term_counts(reader, term, "minItems", "maxItems");
    uint32_t needed = MIN(counts.low, term_prefix_length(reader, term) + 1);
    for (uint32_t i = 0; i < needed && !reader_failed(reader); i++)
        if (is_surely_empty(reader, term_item(reader, term, i), NULL, depth - 1)) return true;
    return counts.low > counts.high;
}

static unsigned listed_types(struct reader *reader, uint32_t term)
{
    struct buffer values = {0};
    unsigned types = term_constants(reader, term, &values) ? 0 : TYPE_ANY;
    for (uint32_t i = 0; i < ELEMENT_COUNT(json_t *, values); i++) {
        const json_t *value = ELEMENTS(const json_t *, values)[i];
        if (!json_is_number(value) || term_bounds_hold(reader, term, value))
            types |= type_of_value(value);
    }
    buffer_free(&values);
    return types;
}

static bool is_term_surely_empty(struct reader *reader, uint32_t term, const json_t *tag, int depth)
{
    unsigned types = term_types(reader, term);
    if (types) types &= listed_types(reader, term);
    if (types & (TYPE_NULL | TYPE_BOOLEAN)) return false;
    if (types & (TYPE_INTEGER | TYPE_FRACTION)) {
        struct number_rule bounds = term_bounds(reader, term);
        if (bounds.least <= bounds.most) return false;
    }
    if (types & TYPE_STRING) {
        struct range length = term_counts(reader, term, "minLength", "maxLength");
        if (length.low <= length.high) return false;
    }
    if (types & TYPE_ARRAY && (!depth || !has_no_arrays(reader, term, depth))) return false;
    return !(types & TYPE_OBJECT) || (depth && has_no_objects(reader, term, tag, depth));
}

/* `tag` is NULL, or the name of a property that every object that is written has. */
static bool is_surely_empty(struct reader *reader, uint32_t choice, const json_t *tag, int depth)
{
    for (uint32_t i = 0; i < choice_size(reader, choice) && work_spend(reader->work, 1); i++)
        if (!is_term_surely_empty(reader, choice_term(reader, choice, i), tag, depth)) return false;
    return true;
}

static void prove(struct reader *reader, const json_t *schema)
{
    const json_t *branches = json_object_get(schema, "oneOf"), *tag = schema_discriminator(schema);
    uint32_t own = choice_of_own_keywords(reader, schema);
    for (size_t i = 0; i < json_array_size(branches) && !reader_failed(reader); i++) {
        uint32_t one = choice_of_both(reader, own, choice_of(reader, json_array_get(branches, i)));
        for (size_t j = 0; j < i && work_spend(reader->work, 1) && !reader->has_error; j++) {
            uint32_t other = choice_of(reader, json_array_get(branches, j));
            if (!is_surely_empty(reader, choice_of_both(reader, one, other), tag, PROOF_DEPTH))
                reader_fail(reader, schema,
                            "oneOf is not supported where schemas %zu and %zu may both match; "
                            "use anyOf",
                            j, i);
        }
    }
}

void prove_one_ofs(struct reader *reader)
{
    for (uint32_t i = 0; i < ELEMENT_COUNT(json_t *, reader->unproved); i++)
        prove(reader, ELEMENTS(const json_t *, reader->unproved)[i]);
}
