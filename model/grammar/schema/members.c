/* Reads from a term which members its arrays and objects have. */
#include "model/grammar/schema/constants.h"
#include "model/grammar/schema/container.h"
#include "model/grammar/schema/strings.h"

enum { MOST_PROPERTIES = 4096, MOST_SET_VALUES = 256 };

static void add_member(struct reader *reader, struct container *container, struct text name,
                       uint32_t choice)
{
    struct member member = {name, false, choice, NO_ID};
    work_append(reader->work, &container->members, &member, sizeof member);
}

static uint32_t choice_of_value(struct reader *reader, const json_t *value)
{
    json_t *schema = json_pack("{sO}", "const", value);
    if (json_array_append_new(reader->made_schemas, schema) == 0) return choice_of(reader, schema);
    reader->work->lacks_memory = true;
    return CHOICE_NOTHING;
}

/* Items can be kept from repeating only if their values are listed. */
static void add_set_members(struct reader *reader, uint32_t term, struct container *set)
{
    struct buffer values = {0};
    if (term_prefix_length(reader, term) ||
        !choice_constants(reader, term_item(reader, term, 0), &values) ||
        ELEMENT_COUNT(json_t *, values) > MOST_SET_VALUES)
        reader_fail(reader, term_find_unique(reader, term),
                    "uniqueItems is supported only for items from an enum of up to %d values",
                    MOST_SET_VALUES);
    for (uint32_t i = 0; i < ELEMENT_COUNT(json_t *, values) && !reader_failed(reader); i++)
        add_member(reader, set, text_of(""),
                   choice_of_value(reader, ELEMENTS(const json_t *, values)[i]));
    add_member(reader, set, text_of(""), CHOICE_NOTHING);
    buffer_free(&values);
}

struct container array_of_term(struct reader *reader, uint32_t term)
{
    struct container array = {.counts = term_counts(reader, term, "minItems", "maxItems")};
    array.is_set = array.counts.high > 1 && term_find_unique(reader, term);
    if (array.is_set) {
        add_set_members(reader, term, &array);
        return array;
    }
    uint32_t length = term_prefix_length(reader, term);
    for (uint32_t i = 0; i <= length && !reader_failed(reader); i++)
        add_member(reader, &array, text_of(""), term_item(reader, term, i));
    return array;
}

struct object_reader {
    struct reader *reader;
    uint32_t term;
    uint32_t names_choice; /* from propertyNames */
    struct interner names; /* ids are the members' indexes */
    struct container object;
};

static void add_property(struct object_reader *self, struct text name, bool is_required)
{
    struct reader *reader = self->reader;
    uint32_t known_count = interner_count(&self->names);
    uint32_t index = interner_add(&self->names, name.data, name.length, reader->work);
    if (index == MOST_PROPERTIES)
        reader_fail(reader, term_schema(reader, self->term, 0),
                    "an object may have at most %d properties", MOST_PROPERTIES);
    if (index == known_count && !reader_failed(reader)) {
        bool is_allowed = choice_accepts_name(reader, self->names_choice, name);
        add_member(reader, &self->object, name,
                   is_allowed ? term_property(reader, self->term, name) : CHOICE_NOTHING);
    }
    if (!reader_failed(reader)) container_members(&self->object)[index].is_required |= is_required;
}

/* Returns how many of them "properties" declares. */
static uint32_t add_named_properties(struct object_reader *self)
{
    struct reader *reader = self->reader;
    for (uint32_t i = 0; i < term_size(reader, self->term) && !reader_failed(reader); i++) {
        const json_t *properties = term_keyword(reader, self->term, i, "properties");
        FOR_EACH_MEMBER (properties, cursor)
            add_property(self, member_name(cursor), false);
    }
    uint32_t declared_count = interner_count(&self->names);
    for (uint32_t i = 0; i < term_size(reader, self->term) && !reader_failed(reader); i++) {
        const json_t *required = term_keyword(reader, self->term, i, "required");
        for (size_t j = 0; j < json_array_size(required); j++)
            add_property(self, json_text(json_array_get(required, j)), true);
        /* Pydantic does not require a tag that has a default, but only the tag makes oneOf hold. */
        const json_t *tag = schema_discriminator(term_schema(reader, self->term, i));
        if (tag) add_property(self, json_text(tag), true);
    }
    return declared_count;
}

static uint32_t compile_other_names(struct object_reader *self, uint32_t names_term)
{
    struct reader *reader = self->reader;
    struct string_demands demands = demands_of_term(reader, names_term);
    for (uint32_t i = 0; i < term_size(reader, self->term); i++) {
        const json_t *patterns = term_keyword(reader, self->term, i, "patternProperties");
        FOR_EACH_MEMBER (patterns, cursor)
            demands_add(reader, &demands, DEMAND_PATTERN, member_name(cursor),
                        term_schema(reader, self->term, i));
    }
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct member, self->object.members); i++)
        demands_add(reader, &demands, DEMAND_OTHER_THAN, container_members(&self->object)[i].name,
                    term_schema(reader, self->term, 0));
    /* Many parsers, jansson among them, cannot read a name with a NUL. */
    demands_add(reader, &demands, DEMAND_PATTERN, text_of("^[^\\0]*$"), reader->root);
    return demands_compile(reader, &demands).node;
}

/* Names that propertyNames lists become members. Returns the term for free names, or NO_ID. */
static uint32_t add_listed_names(struct object_reader *self)
{
    struct reader *reader = self->reader;
    uint32_t free_term = NO_ID;
    for (uint32_t i = 0; i < choice_size(reader, self->names_choice); i++) {
        uint32_t term = choice_term(reader, self->names_choice, i);
        struct buffer values = {0};
        if (!term_constants(reader, term, &values) && term_types(reader, term) & TYPE_STRING) {
            if (free_term != NO_ID)
                reader_fail(reader, term_find(reader, self->term, "propertyNames"),
                            "propertyNames is supported with only one kind of free name");
            free_term = term;
        }
        for (uint32_t j = 0; j < ELEMENT_COUNT(json_t *, values); j++) {
            const json_t *name = ELEMENTS(const json_t *, values)[j];
            if (json_is_string(name)) add_property(self, json_text(name), false);
        }
        buffer_free(&values);
    }
    return free_term;
}

/* Returns the choice for the values of the properties that have no name in the schema. */
static uint32_t read_other_properties(struct object_reader *self)
{
    struct reader *reader = self->reader;
    uint32_t choice = term_other_property(reader, self->term);
    uint32_t names_term = choice == CHOICE_NOTHING ? NO_ID : add_listed_names(self);
    if (names_term == NO_ID || reader_failed(reader)) return CHOICE_NOTHING;
    /* Free names may repeat, so only one of them surely counts. */
    if (self->object.counts.low > interner_count(&self->names) + 1)
        reader_fail(reader, term_find(reader, self->term, "minProperties"),
                    "minProperties is supported only up to one more than the named properties");
    self->object.key_rule = compile_other_names(self, names_term);
    return self->object.key_rule == NO_ID ? CHOICE_NOTHING : choice;
}

struct container object_of_term(struct reader *reader, uint32_t term)
{
    struct object_reader self = {
        reader, term, term_property_names(reader, term),
        .object = {.is_object = true,
                   .counts = term_counts(reader, term, "minProperties", "maxProperties")}};
    uint32_t declared_count = add_named_properties(&self);
    /* Whoever declares properties wants those, unless the schema says that more are welcome. */
    bool is_open = !declared_count || term_find(reader, term, "additionalProperties") ||
                   self.object.counts.low > interner_count(&self.names);
    uint32_t others = is_open ? read_other_properties(&self) : CHOICE_NOTHING;
    add_member(reader, &self.object, text_of(""), others);
    interner_free(&self.names);
    return self.object;
}
