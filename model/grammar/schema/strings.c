#include "model/grammar/schema/strings.h"

#include "model/grammar/regex/nfa.h"
#include "model/grammar/schema/formats.h"

struct condition {
    enum demand_kind kind;
    struct text text;
    const json_t *schema;
};

void demands_add(struct reader *reader, struct string_demands *demands, enum demand_kind kind,
                 struct text text, const json_t *schema)
{
    struct condition condition = {kind, text, schema};
    work_append(reader->work, &demands->conditions, &condition, sizeof condition);
}

/* `format` is the one beside the pattern, or NULL. */
static void add_pattern(struct reader *reader, struct string_demands *demands, struct text pattern,
                        const struct format *format, const json_t *schema)
{
    struct text implied = text_of(format && format->implied_start ? format->implied_start : "");
    if (implied.length && text_starts_with(pattern, implied))
        demands_add(reader, demands, DEMAND_PATTERN_AT_START,
                    (struct text){pattern.data + implied.length, pattern.length - implied.length},
                    schema);
    else
        demands_add(reader, demands, DEMAND_PATTERN, pattern, schema);
}

static void add_format(struct reader *reader, struct string_demands *demands,
                       const struct format *format, const json_t *schema)
{
    demands_add(reader, demands, DEMAND_PATTERN, text_of(format->pattern), schema);
    demands->length.high = MIN(demands->length.high, format->longest);
}

/* If no string has both, either the format gives way or the schema is refused. */
static bool holds_beside_pattern(struct reader *reader, const struct format *format,
                                 struct text pattern, const json_t *schema)
{
    struct string_demands both = {.length = {0, UNBOUNDED}};
    add_pattern(reader, &both, pattern, format, schema);
    add_format(reader, &both, format, schema);
    if (demands_compile(reader, &both).node != NO_ID) return true;
    if (!format_yields_to_pattern(format))
        reader_fail(reader, schema, "format \"%s\" and pattern have no string in common",
                    format->name);
    return false;
}

struct string_demands demands_of_term(struct reader *reader, uint32_t term)
{
    struct string_demands demands = {.length = term_counts(reader, term, "minLength", "maxLength")};
    bool has_patterns = term_find(reader, term, "pattern") != NULL;
    for (uint32_t i = 0; i < term_size(reader, term); i++) {
        const json_t *schema = term_schema(reader, term, i);
        const json_t *pattern = term_keyword(reader, term, i, "pattern");
        const json_t *name = term_keyword(reader, term, i, "format");
        if (has_patterns && format_is_label(json_text(name))) name = NULL;
        const struct format *format = name ? format_find(json_text(name)) : NULL;
        if (name && !format)
            reader_fail(reader, schema, "format \"%.80s\" is not supported",
                        json_string_value(name));
        if (pattern) add_pattern(reader, &demands, json_text(pattern), format, schema);
        if (format &&
            (!pattern || holds_beside_pattern(reader, format, json_text(pattern), schema)))
            add_format(reader, &demands, format, schema);
    }
    return demands;
}

static uint32_t identify(struct reader *reader, const struct string_demands *demands)
{
    struct buffer *key = &reader->scratch;
    key->length = 0;
    work_append(reader->work, key, &demands->length, sizeof demands->length);
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct condition, demands->conditions); i++) {
        struct condition condition = ELEMENTS(struct condition, demands->conditions)[i];
        work_append_id(reader->work, key, condition.kind);
        work_append_id(reader->work, key, condition.text.length);
        work_append(reader->work, key, condition.text.data, condition.text.length);
    }
    return interner_add(&reader->builder->string_nodes, key->data, key->length, reader->work);
}

static void make_dfa(struct reader *reader, const struct buffer *conditions, struct char_dfa *dfa)
{
    struct nfa nfa = {.work = reader->work};
    const json_t *schema = reader->root;
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct condition, *conditions); i++) {
        struct condition condition = ELEMENTS(struct condition, *conditions)[i];
        struct error fault;
        schema = condition.schema;
        if (condition.kind == DEMAND_OTHER_THAN)
            nfa_exclude(&nfa, condition.text);
        else if (!nfa_require(&nfa, condition.text, condition.kind == DEMAND_PATTERN_AT_START,
                              &fault))
            reader_fail(reader, schema, "pattern cannot be enforced: %s", fault.message);
    }
    if (!reader_failed(reader) && !nfa_determinize(&nfa, dfa))
        reader_fail(reader, schema, "pattern cannot be enforced: it needs too many states");
    nfa_free(&nfa);
}

static uint32_t add_rule(struct reader *reader, const struct string_demands *demands,
                         uint32_t index)
{
    struct grammar_builder *builder = reader->builder;
    struct string_rule *rule = work_extend(reader->work, &builder->strings, sizeof *rule);
    if (!rule) return NO_ID;
    *rule = (struct string_rule){.length = demands->length};
    if (rule->length.low > rule->length.high) return NO_ID;
    make_dfa(reader, &demands->conditions, &rule->dfa);
    if (reader_failed(reader) || !string_rule_measure(rule, reader->work) ||
        !string_can_finish(rule, 0, 0))
        return NO_ID;
    uint32_t node = grammar_add_point(builder);
    graph_add_edge(builder, node, (struct edge){EDGE_STRING, NODE_RETURN, .string = index});
    return node;
}

struct compiled_string demands_compile(struct reader *reader, struct string_demands *demands)
{
    struct interner *nodes = &reader->builder->string_nodes;
    uint32_t known_count = interner_count(nodes);
    struct compiled_string string = {NO_ID, identify(reader, demands)};
    if (string.index == known_count) {
        uint32_t node = add_rule(reader, demands, string.index);
        interner_entry(nodes, string.index)->value = node;
    }
    if (!reader_failed(reader)) string.node = interner_entry(nodes, string.index)->value;
    buffer_free(&demands->conditions);
    return string;
}
