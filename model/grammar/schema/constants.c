#include "model/grammar/schema/constants.h"

#include <math.h>

#include "base/json_print.h"
#include "model/grammar/schema/strings.h"

/* Unlike json_equal(), it takes 1 for 1.0 and pays for its time. */
static bool are_equal(struct work *work, const json_t *a, const json_t *b)
{
    if (!a || !b || !work_spend(work, 2 + json_string_length(a) / 64)) return false;
    if (json_is_number(a) && json_is_number(b)) return exact_number(a) == exact_number(b);
    if (json_typeof(a) != json_typeof(b) || json_array_size(a) != json_array_size(b) ||
        json_object_size(a) != json_object_size(b))
        return false;
    for (size_t i = 0; i < json_array_size(a); i++)
        if (!are_equal(work, json_array_get(a, i), json_array_get(b, i))) return false;
    FOR_EACH_MEMBER (a, cursor) {
        struct text name = member_name(cursor);
        work_spend(work, name.length);
        const json_t *other = json_object_getn(b, name.data, name.length);
        if (!are_equal(work, json_object_iter_value(cursor), other)) return false;
    }
    return text_equal(json_text(a), json_text(b));
}

/* `origin` is NULL, or an enum that is known to have the value. */
static bool is_listed(struct reader *reader, uint32_t term, const json_t *value,
                      const json_t *origin)
{
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        const json_t *only = term_keyword(reader, term, i, "const");
        const json_t *list = term_keyword(reader, term, i, "enum");
        if (only && !are_equal(reader->work, only, value)) return false;
        bool is_found = !list || list == origin;
        for (size_t j = 0; !is_found && j < json_array_size(list) && !reader_failed(reader); j++)
            is_found = are_equal(reader->work, json_array_get(list, j), value);
        if (!is_found) return false;
    }
    return true;
}

bool term_constants(struct reader *reader, uint32_t term, struct buffer *values)
{
    const json_t *only = json_object_get(term_find(reader, term, "const"), "const");
    const json_t *list = only ? NULL : json_object_get(term_find(reader, term, "enum"), "enum");
    for (size_t i = 0; i < (only ? 1 : json_array_size(list)) && !reader_failed(reader); i++) {
        const json_t *value = only ? only : json_array_get(list, i);
        if (is_listed(reader, term, value, list))
            work_append(reader->work, values, &value, sizeof(json_t *));
    }
    return only || list;
}

static bool term_fits(struct reader *reader, uint32_t term, const json_t *value);

static bool choice_accepts(struct reader *reader, uint32_t choice, const json_t *value)
{
    for (uint32_t i = 0; i < choice_size(reader, choice) && !reader_failed(reader); i++) {
        uint32_t term = choice_term(reader, choice, i);
        if (is_listed(reader, term, value, NULL) && term_fits(reader, term, value)) return true;
    }
    return false;
}

static bool has_value(struct work *work, const struct buffer *values, const json_t *value)
{
    for (uint32_t i = 0; i < ELEMENT_COUNT(json_t *, *values) && !work_failed(work); i++)
        if (are_equal(work, ELEMENTS(const json_t *, *values)[i], value)) return true;
    return false;
}

bool choice_constants(struct reader *reader, uint32_t choice, struct buffer *values)
{
    bool lists_all = true;
    for (uint32_t i = 0; lists_all && i < choice_size(reader, choice); i++) {
        uint32_t term = choice_term(reader, choice, i);
        struct buffer listed = {0};
        lists_all = term_constants(reader, term, &listed);
        for (uint32_t j = 0; j < ELEMENT_COUNT(json_t *, listed); j++) {
            const json_t *value = ELEMENTS(const json_t *, listed)[j];
            if (term_fits(reader, term, value) && !has_value(reader->work, values, value))
                work_append(reader->work, values, &value, sizeof(json_t *));
        }
        buffer_free(&listed);
    }
    return lists_all;
}

bool choice_accepts_name(struct reader *reader, uint32_t choice, struct text name)
{
    if (choice == CHOICE_ANYTHING) return true;
    json_t *string = json_of_text(name);
    if (!string) reader->work->lacks_memory = true;
    bool accepts = choice_accepts(reader, choice, string);
    json_decref(string);
    return accepts;
}

static bool number_fits(struct reader *reader, uint32_t term, const json_t *value)
{
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        const json_t *step = term_keyword(reader, term, i, "multipleOf");
        double quotient = step ? json_number_value(value) / json_number_value(step) : 0;
        if (json_is_integer(step) ? fmodl(exact_number(value), exact_number(step)) != 0
                                  : quotient != floor(quotient))
            return false;
    }
    return term_bounds_hold(reader, term, value);
}

static bool string_fits(struct reader *reader, uint32_t term, const json_t *value)
{
    struct string_demands demands = demands_of_term(reader, term);
    struct compiled_string string = demands_compile(reader, &demands);
    return string.node != NO_ID && work_spend(reader->work, 2 * json_string_length(value)) &&
           string_rule_accepts(
               &ELEMENTS(struct string_rule, reader->builder->strings)[string.index],
               json_text(value));
}

static bool has_repeats(struct work *work, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array) && !work_failed(work); i++)
        for (size_t j = 0; j < i; j++)
            if (are_equal(work, json_array_get(array, i), json_array_get(array, j))) return true;
    return false;
}

static bool array_fits(struct reader *reader, uint32_t term, const json_t *value)
{
    struct range counts = term_counts(reader, term, "minItems", "maxItems");
    if (term_find_unique(reader, term) && has_repeats(reader->work, value)) return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!choice_accepts(reader, term_item(reader, term, i), json_array_get(value, i)))
            return false;
    return json_array_size(value) >= counts.low && json_array_size(value) <= counts.high;
}

static bool has_property(struct reader *reader, const json_t *object, const json_t *name)
{
    return work_spend(reader->work, 1 + json_string_length(name)) &&
           json_object_getn(object, json_string_value(name), json_string_length(name));
}

static bool object_fits(struct reader *reader, uint32_t term, const json_t *value)
{
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        const json_t *tag = schema_discriminator(term_schema(reader, term, i));
        if (tag && !has_property(reader, value, tag)) return false;
        const json_t *required = term_keyword(reader, term, i, "required");
        for (size_t j = 0; j < json_array_size(required); j++)
            if (!has_property(reader, value, json_array_get(required, j))) return false;
    }
    uint32_t names = term_property_names(reader, term);
    FOR_EACH_MEMBER (value, cursor)
        if (!choice_accepts_name(reader, names, member_name(cursor)) ||
            !choice_accepts(reader, term_property(reader, term, member_name(cursor)),
                            json_object_iter_value(cursor)))
            return false;
    struct range counts = term_counts(reader, term, "minProperties", "maxProperties");
    return json_object_size(value) >= counts.low && json_object_size(value) <= counts.high;
}

/* Checks all but enum and const. */
static bool term_fits(struct reader *reader, uint32_t term, const json_t *value)
{
    if (!work_spend(reader->work, 1) || !(term_types(reader, term) & type_of_value(value)))
        return false;
    if (json_is_number(value)) return number_fits(reader, term, value);
    if (json_is_string(value)) return string_fits(reader, term, value);
    if (json_is_array(value)) return array_fits(reader, term, value);
    return !json_is_object(value) || object_fits(reader, term, value);
}

/* Texts share the nodes of their common start, so that a long list is still one item. */
static void add_shared_text(struct grammar_builder *builder, struct interner *steps, uint32_t node,
                            struct text text)
{
    for (const char *at = text.data; at < text.data + text.length; at++) {
        uint32_t byte = (uint8_t)*at, key[] = {node, byte};
        uint32_t id = interner_add(steps, key, sizeof key, &builder->work);
        if (id == NO_ID) return;
        uint32_t *next = &interner_entry(steps, id)->value;
        if (*next == NO_ID) {
            *next = graph_then_text(builder, node, (struct text){at, 1});
            /* The costliest mask of a long list of strings can then serve wherever it comes. */
            if (at == text.data && byte == '"')
                graph_add_edge(builder, *next, (struct edge){.kind = EDGE_QUOTED});
        }
        node = *next;
    }
    graph_add_empty(builder, node, NODE_RETURN);
}

static bool add_constant(struct reader *reader, const json_t *value, uint32_t start)
{
    struct buffer text = {0};
    json_print(&text, value, 0);
    reader->work->lacks_memory |= text.failed;
    bool is_spelled = work_spend(reader->work, 32 + 2 * text.length);
    if (is_spelled) add_shared_text(reader->builder, &reader->spelled, start, buffer_text(&text));
    buffer_free(&text);
    return is_spelled;
}

bool add_constants(struct reader *reader, uint32_t term, const struct buffer *values,
                   uint32_t start)
{
    bool has_values = false;
    for (uint32_t i = 0; i < ELEMENT_COUNT(json_t *, *values) && !reader_failed(reader); i++) {
        const json_t *value = ELEMENTS(const json_t *, *values)[i];
        has_values |= term_fits(reader, term, value) && add_constant(reader, value, start);
    }
    return has_values;
}
