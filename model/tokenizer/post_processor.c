#include "model/tokenizer/post_processor.h"

#include "model/tokenizer/component.h"

enum { IDS_PER_SIDE_MAX = 256 };

struct reading {
    struct post_processor *processor;
    uint32_t id_limit;
};

static bool append_special(const json_t *template, const json_t *item, uint32_t id_limit,
                           struct buffer *side, struct error *error)
{
    struct text name = field_text(json_object_get(item, "SpecialToken"), "id");
    const json_t *token = json_object_get(json_object_get(template, "special_tokens"), name.data);
    const json_t *ids = json_object_get(token, "ids");
    if (!json_is_array(ids)) return FAIL(error, "special token \"%s\" has no ids", name.data);
    if (side->length / sizeof(uint32_t) + json_array_size(ids) > IDS_PER_SIDE_MAX)
        return FAIL(error, "the template adds more than %d tokens", IDS_PER_SIDE_MAX);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *number = json_array_get(ids, i);
        json_int_t id = json_is_integer(number) ? json_integer_value(number) : -1;
        if (id < 0 || id >= id_limit)
            return FAIL(error, "special token \"%s\" is not in the vocabulary", name.data);
        buffer_append(side, &(uint32_t){id}, sizeof(uint32_t));
    }
    return !side->failed || FAIL_NO_MEMORY(error);
}

static bool read_step(void *target, const json_t *component, struct error *error)
{
    const struct reading *reading = target;
    struct post_processor *processor = reading->processor;
    if (component_is(component, "ByteLevel")) return true;
    if (!component_is(component, "TemplateProcessing")) return component_refuse(component, error);
    if (processor->has_template) return FAIL(error, "a second TemplateProcessing is not supported");
    processor->has_template = true;

    const json_t *items = json_object_get(component, "single");
    size_t text_count = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        struct buffer *side = text_count ? &processor->after : &processor->before;
        if (json_object_get(item, "Sequence"))
            text_count++;
        else if (!append_special(component, item, reading->id_limit, side, error))
            return false;
    }
    return text_count == 1 || FAIL(error, "the template must hold the text once");
}

bool post_processor_load(struct post_processor *processor, const json_t *component,
                         uint32_t id_limit, struct error *error)
{
    struct reading reading = {processor, id_limit};
    return component_read(component, "processors", read_step, &reading, error);
}

void post_processor_free(struct post_processor *processor)
{
    buffer_free(&processor->before);
    buffer_free(&processor->after);
}
