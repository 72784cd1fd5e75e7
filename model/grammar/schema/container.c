/* The rule's counter holds the number of members so far. Each way is guarded so that the container
 * can still be closed within its counts. */
#include "model/grammar/schema/container.h"

static uint32_t longest_array(const struct container *array)
{
    for (uint32_t i = 0; i <= container_size(array); i++)
        if (container_members(array)[i].rule == NO_ID) return MIN(array->counts.high, i);
    return array->counts.high;
}

/* The counts of the properties that can be written, with the free names as one. */
static bool count_properties(const struct container *object, uint32_t *required, uint32_t *possible)
{
    *required = *possible = 0;
    for (uint32_t i = 0; i <= container_size(object); i++) {
        const struct member *member = &container_members(object)[i];
        if (member->is_required && member->rule == NO_ID) return false;
        *required += member->is_required;
        *possible += member->rule != NO_ID;
    }
    return true;
}

bool container_is_possible(const struct container *container)
{
    struct range counts = container->counts;
    if (!container->is_object && !container->is_set) return counts.low <= longest_array(container);
    uint32_t required, possible;
    return count_properties(container, &required, &possible) &&
           MAX(counts.low, required) <= MIN(counts.high, possible);
}

struct drawing {
    struct grammar_builder *builder;
    struct range counts;
    uint32_t closing; /* the node before the last white space and the bracket */
};

static uint32_t then_text(const struct drawing *drawing, uint32_t from, const char *text)
{
    return graph_then_text(drawing->builder, from, text_of(text));
}

static uint32_t then_gap(const struct drawing *drawing, uint32_t from)
{
    return graph_then_call(drawing->builder, from, drawing->builder->gap_rule);
}

/* Goes on if `more` members would not be too many. */
static uint32_t then_if_room(const struct drawing *drawing, uint32_t from, uint32_t more)
{
    if (drawing->counts.high == UNBOUNDED) return from;
    struct range counts = {0, drawing->counts.high - more};
    if (more > drawing->counts.high) counts = (struct range){1, 0};
    return graph_then_if_count(drawing->builder, from, counts);
}

/* Goes on if `more` members would be enough. */
static uint32_t then_if_enough(const struct drawing *drawing, uint32_t from, uint32_t more)
{
    uint32_t least = drawing->counts.low - MIN(more, drawing->counts.low);
    return graph_then_if_count(drawing->builder, from, (struct range){least, UNBOUNDED});
}

static uint32_t then_value(const struct drawing *drawing, uint32_t from, uint32_t rule)
{
    struct range counts = drawing->counts;
    return graph_then_count(drawing->builder, graph_then_call(drawing->builder, from, rule),
                            counts.high == UNBOUNDED ? counts.low : counts.high);
}

static void allow_closing(const struct drawing *drawing, uint32_t from)
{
    graph_add_empty(drawing->builder, then_if_enough(drawing, from, 0), drawing->closing);
}

/* Goes on if there is room for a member, and stops before it. */
static uint32_t then_separator(const struct drawing *drawing, uint32_t from, const char *separator)
{
    return then_gap(drawing, then_text(drawing, then_if_room(drawing, from, 1), separator));
}

static void draw_items(const struct drawing *drawing, const struct container *array, uint32_t node)
{
    allow_closing(drawing, node);
    for (uint32_t i = 0; i <= container_size(array) && i < drawing->counts.high; i++) {
        uint32_t item = then_separator(drawing, node, i ? "," : "");
        node = then_value(drawing, item, container_members(array)[i].rule);
        allow_closing(drawing, node);
        if (i == container_size(array))
            graph_add_empty(drawing->builder, then_separator(drawing, node, ","), item);
    }
}

/* Every member but the last has a rule. */
static void draw_set(const struct drawing *drawing, const struct container *set, uint32_t opened)
{
    allow_closing(drawing, opened);
    if (container_size(set) == 0) return;
    uint32_t item = then_separator(drawing, opened, ""); /* this member or a later one starts */
    for (uint32_t i = 0;; i++) {
        uint32_t node = then_value(drawing, item, container_members(set)[i].rule);
        allow_closing(drawing, node);
        uint32_t later_count = container_size(set) - 1 - i;
        if (later_count == 0) return;
        uint32_t next_item = then_separator(drawing, node, ",");
        graph_add_empty(drawing->builder, then_if_enough(drawing, item, later_count), next_item);
        item = next_item;
    }
}

/* All but the opening quote. */
static uint32_t then_name(const struct drawing *drawing, uint32_t from, struct text name)
{
    json_t *string = json_of_text(name);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    if (quoted)
        from = then_text(drawing, from, quoted + 1);
    else
        drawing->builder->work.lacks_memory = true;
    free(quoted);
    json_decref(string);
    return from;
}

static uint32_t then_colon(const struct drawing *drawing, uint32_t from)
{
    uint32_t colon = then_text(drawing, from, ":"), value = then_text(drawing, colon, " ");
    graph_add_empty(drawing->builder, colon, value);
    return value;
}

static void draw_properties(const struct drawing *drawing, const struct container *object,
                            uint32_t opened)
{
    struct grammar_builder *builder = drawing->builder;
    uint32_t required, possible; /* among the members that are still to come */
    count_properties(object, &required, &possible);
    if (!required) allow_closing(drawing, opened);
    if (!possible) return;
    /* Just after an opening quote, where the name of this member or of a later one starts. */
    uint32_t name = then_text(drawing, then_separator(drawing, opened, ""), "\"");
    for (uint32_t i = 0; possible && !work_failed(&builder->work); i++) {
        const struct member *member = &container_members(object)[i];
        if (member->rule == NO_ID) continue;
        bool is_named = i < container_size(object);
        required -= member->is_required;
        possible--;
        uint32_t node = then_if_room(drawing, name, 1 + required);
        node = is_named ? then_name(drawing, node, member->name)
                        : graph_then_call(builder, node, object->key_rule);
        node = then_value(drawing, then_colon(drawing, node), member->rule);
        if (!required) allow_closing(drawing, node);
        if (is_named && !possible) return;
        uint32_t next_name = then_text(drawing, then_separator(drawing, node, ","), "\"");
        if (!is_named)
            graph_add_empty(builder, next_name, name);
        else if (!member->is_required)
            graph_add_empty(builder, then_if_enough(drawing, name, possible), next_name);
        name = next_name;
    }
}

void container_draw(struct grammar_builder *builder, const struct container *container,
                    uint32_t start)
{
    struct drawing drawing = {builder, container->counts, grammar_add_point(builder)};
    grammar_add_text(builder, then_gap(&drawing, drawing.closing),
                     text_of(container->is_object ? "}" : "]"), NODE_RETURN);
    if (container->is_object) {
        draw_properties(&drawing, container, then_text(&drawing, start, "{"));
    } else if (container->is_set) {
        draw_set(&drawing, container, then_text(&drawing, start, "["));
    } else {
        drawing.counts.high = longest_array(container);
        draw_items(&drawing, container, then_text(&drawing, start, "["));
    }
}
