#include "model/tokenizer/metaspace.h"

#include "model/tokenizer/component.h"

bool metaspace_read(struct metaspace *metaspace, const json_t *component, struct error *error)
{
    if (!json_object_get(component, "prepend_scheme") ||
        field_is(component, "prepend_scheme", "always"))
        metaspace->scheme = PREPEND_ALWAYS;
    else if (field_is(component, "prepend_scheme", "first"))
        metaspace->scheme = PREPEND_FIRST;
    else if (field_is(component, "prepend_scheme", "never"))
        metaspace->scheme = PREPEND_NEVER;
    else
        return FAIL(error, "Metaspace's prepend_scheme must be always, first or never");
    if (json_is_false(json_object_get(component, "add_prefix_space")) &&
        metaspace->scheme != PREPEND_NEVER)
        return FAIL(error, "Metaspace's add_prefix_space contradicts its prepend_scheme");
    return literal_read_character(&metaspace->mark, component, "replacement", error);
}

void metaspace_apply(const struct metaspace *metaspace, struct text text, bool is_first,
                     struct buffer *out)
{
    struct text mark = literal_text(&metaspace->mark);
    bool wants_mark =
        metaspace->scheme == PREPEND_ALWAYS || (metaspace->scheme == PREPEND_FIRST && is_first);
    if (wants_mark && !text_starts_with(text, text_of(" ")) && !text_starts_with(text, mark))
        buffer_append_text(out, mark);
    replacement_apply(&(struct replacement){LITERAL_SPACE, metaspace->mark}, text, out);
}
