/* Gives each choice and each term of a schema a rule. Scalars are drawn as they are found. Arrays
 * and objects wait until it is known which of their members can have a value at all, so that no
 * way in the grammar leads to a dead end. */
#include "model/grammar/schema/constants.h"
#include "model/grammar/schema/container.h"
#include "model/grammar/schema/one_of.h"
#include "model/grammar/schema/scalars.h"

/* The value of a term or a choice in the reader is the index of its rule. */
struct rule {
    uint32_t start;
    bool is_possible; /* some value is known to fit */
};

struct waiting_container {
    struct container container;
    uint32_t rule;
};

struct compiler {
    struct reader reader;
    struct buffer rules, containers;
    struct buffer choices; /* those with rules, in the order in which they were found */
};

static struct rule *rule_at(const struct compiler *compiler, uint32_t index)
{
    return &ELEMENTS(struct rule, compiler->rules)[index];
}

static struct rule *choice_rule(const struct compiler *compiler, uint32_t choice)
{
    return rule_at(compiler, interner_entry(&compiler->reader.choices, choice)->value);
}

static struct rule *term_rule(const struct compiler *compiler, uint32_t term)
{
    return rule_at(compiler, interner_entry(&compiler->reader.terms, term)->value);
}

/* Returns whether the term or choice has just got its rule. */
static bool give_rule(struct compiler *compiler, struct interned *entry)
{
    if (entry->value != NO_ID) return false;
    struct rule rule = {grammar_add_point(compiler->reader.builder), false};
    entry->value = ELEMENT_COUNT(struct rule, compiler->rules);
    return work_append(compiler->reader.work, &compiler->rules, &rule, sizeof rule);
}

static void note_choice(struct compiler *compiler, uint32_t choice)
{
    if (give_rule(compiler, interner_entry(&compiler->reader.choices, choice)))
        work_append_id(compiler->reader.work, &compiler->choices, choice);
}

static void note_container(struct compiler *compiler, uint32_t term, struct container container)
{
    struct reader *reader = &compiler->reader;
    struct waiting_container waiting = {container, interner_entry(&reader->terms, term)->value};
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct member, container.members); i++)
        note_choice(compiler, container_members(&container)[i].choice);
    if (!work_append(reader->work, &compiler->containers, &waiting, sizeof waiting))
        buffer_free(&container.members);
}

/* Names the keyword of the term that is likeliest to have used up the work. */
static void blame_term(struct reader *reader, uint32_t term)
{
    static const char *const suspects[] = {
        "pattern",     "multipleOf", "uniqueItems",       "enum",          "minLength",
        "format",      "maxLength",  "patternProperties", "propertyNames", "properties",
        "prefixItems", "items",      "minimum",           "maximum",       "type"};
    for (size_t i = 0; i < COUNT_OF(suspects) && !reader->costly_schema; i++) {
        reader->costly_keyword = suspects[i];
        reader->costly_schema = term_find(reader, term, suspects[i]);
    }
}

static void read_term(struct compiler *compiler, uint32_t term)
{
    struct reader *reader = &compiler->reader;
    struct rule *rule = term_rule(compiler, term);
    struct buffer constants = {0};
    if (term_constants(reader, term, &constants)) {
        rule->is_possible = add_constants(reader, term, &constants, rule->start);
    } else {
        unsigned types = term_types(reader, term);
        rule->is_possible = add_scalars(reader, term, rule->start);
        if (types & TYPE_ARRAY) note_container(compiler, term, array_of_term(reader, term));
        if (types & TYPE_OBJECT) note_container(compiler, term, object_of_term(reader, term));
    }
    if (work_failed(reader->work)) blame_term(reader, term);
    buffer_free(&constants);
}

/* A const goes straight into its choice's rule, so that an anyOf of them is as quick as an enum. */
static void add_term_to_choice(struct compiler *compiler, uint32_t term, uint32_t choice)
{
    struct reader *reader = &compiler->reader;
    struct rule *rule = choice_rule(compiler, choice);
    if (term_find(reader, term, "const")) {
        struct buffer constants = {0};
        term_constants(reader, term, &constants);
        rule->is_possible |= add_constants(reader, term, &constants, rule->start);
        buffer_free(&constants);
        return;
    }
    uint32_t start = rule->start;
    if (give_rule(compiler, interner_entry(&reader->terms, term))) read_term(compiler, term);
    if (!reader_failed(reader))
        graph_add_empty(reader->builder, start, term_rule(compiler, term)->start);
}

static void read_all_from(struct compiler *compiler, uint32_t root)
{
    struct reader *reader = &compiler->reader;
    note_choice(compiler, root);
    for (uint32_t i = 0; i < ELEMENT_COUNT(uint32_t, compiler->choices); i++) {
        uint32_t choice = ELEMENTS(uint32_t, compiler->choices)[i];
        for (uint32_t j = 0; j < choice_size(reader, choice) && !reader_failed(reader); j++)
            add_term_to_choice(compiler, choice_term(reader, choice, j), choice);
    }
}

static bool is_choice_possible(struct compiler *compiler, uint32_t choice)
{
    struct reader *reader = &compiler->reader;
    struct rule *rule = choice_rule(compiler, choice);
    for (uint32_t i = 0; !rule->is_possible && i < choice_size(reader, choice); i++) {
        uint32_t index = interner_entry(&reader->terms, choice_term(reader, choice, i))->value;
        if (!work_spend(reader->work, 1)) break;
        rule->is_possible = index != NO_ID && rule_at(compiler, index)->is_possible;
    }
    return rule->is_possible;
}

/* Returns whether the container has just made its term possible. */
static bool update_container(struct compiler *compiler, struct waiting_container *waiting)
{
    struct container *container = &waiting->container;
    if (!work_spend(compiler->reader.work, 2 + container_size(container))) return false;
    for (uint32_t i = 0; i <= container_size(container); i++) {
        struct member *member = &container_members(container)[i];
        if (is_choice_possible(compiler, member->choice))
            member->rule = choice_rule(compiler, member->choice)->start;
    }
    struct rule *rule = rule_at(compiler, waiting->rule);
    if (rule->is_possible || !container_is_possible(container)) return false;
    rule->is_possible = true;
    return true;
}

static void draw_containers(struct compiler *compiler)
{
    struct reader *reader = &compiler->reader;
    struct waiting_container *all = ELEMENTS(struct waiting_container, compiler->containers);
    uint32_t count = ELEMENT_COUNT(struct waiting_container, compiler->containers);
    /* Inner ones were mostly found later, so going backwards needs few rounds. */
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (uint32_t i = count; i-- > 0;)
            has_changed |= update_container(compiler, &all[i]);
    }
    for (uint32_t i = 0; i < count && !reader_failed(reader); i++)
        if (container_is_possible(&all[i].container))
            container_draw(reader->builder, &all[i].container,
                           rule_at(compiler, all[i].rule)->start);
}

static void compile(struct compiler *compiler, bool must_be_object, uint32_t from, uint32_t to)
{
    struct reader *reader = &compiler->reader;
    if (!json_is_object(reader->root) && !json_is_boolean(reader->root))
        reader_fail(reader, reader->root, "a schema must be an object or a boolean");
    if (reader_failed(reader)) return;
    uint32_t root = choice_of(reader, reader->root);
    if (must_be_object) root = choice_of_both(reader, root, choice_of(reader, reader->only_object));
    read_all_from(compiler, root);
    prove_one_ofs(reader);
    if (!reader_failed(reader)) draw_containers(compiler);
    if (reader_failed(reader)) return;
    if (is_choice_possible(compiler, root))
        graph_add_edge(reader->builder, from,
                       (struct edge){EDGE_CALL, to, .rule = choice_rule(compiler, root)->start});
    else
        reader_fail(reader, reader->root, "the schema allows no %s that can be written",
                    must_be_object ? "object" : "value");
}

bool grammar_add_json(struct grammar_builder *builder, uint32_t from, const json_t *schema,
                      bool must_be_object, uint32_t to, struct error *error)
{
    struct compiler compiler = {0};
    reader_open(&compiler.reader, builder, schema, error);
    compile(&compiler, must_be_object, from, to);
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct waiting_container, compiler.containers); i++)
        buffer_free(&ELEMENTS(struct waiting_container, compiler.containers)[i].container.members);
    buffer_free(&compiler.containers);
    buffer_free(&compiler.rules);
    buffer_free(&compiler.choices);
    return reader_close(&compiler.reader);
}
