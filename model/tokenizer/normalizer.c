#include "model/tokenizer/normalizer.h"

#include "model/tokenizer/component.h"
#include "model/tokenizer/unicode.h"

static bool read_step(void *target, const json_t *component, struct error *error)
{
    struct normalizer *normalizer = target;
    if (normalizer->step_count == NORMALIZER_STEPS_MAX)
        return FAIL(error, "more than %d steps are not supported", NORMALIZER_STEPS_MAX);
    struct normalizer_step *step = &normalizer->steps[normalizer->step_count++];
    if (component_is(component, "NFC")) {
        step->kind = NORMALIZE_NFC;
        normalizer->shrink_max *= NFC_SHRINK_MAX;
        return true;
    }
    if (component_is(component, "Prepend")) {
        step->kind = NORMALIZE_PREPEND;
        normalizer->prepends = true;
        return literal_read_character(&step->prefix, component, "prepend", error);
    }
    if (!component_is(component, "Replace")) return component_refuse(component, error);
    step->kind = NORMALIZE_REPLACE;
    if (!replacement_read(&step->replacement, component, error)) return false;
    size_t from_bytes = step->replacement.from.length, to_bytes = step->replacement.to.length;
    normalizer->shrink_max *= (from_bytes + to_bytes - 1) / to_bytes;
    return true;
}

bool normalizer_load(struct normalizer *normalizer, const json_t *component, struct error *error)
{
    normalizer->shrink_max = 1;
    return component_read(component, "normalizers", read_step, normalizer, error);
}

static void apply_step(const struct normalizer_step *step, struct text text, bool is_start,
                       struct buffer *out)
{
    switch (step->kind) {
    case NORMALIZE_NFC:
        unicode_nfc(text, out);
        break;
    case NORMALIZE_PREPEND:
        if (is_start && text.length) buffer_append_text(out, literal_text(&step->prefix));
        buffer_append_text(out, text);
        break;
    case NORMALIZE_REPLACE:
        replacement_apply(&step->replacement, text, out);
        break;
    }
}

static bool apply_steps(const struct normalizer *normalizer, struct text *text, bool is_start,
                        struct normalizer_scratch *scratch)
{
    for (size_t i = 0; i < normalizer->step_count; i++) {
        struct buffer *out = &scratch->buffers[i % COUNT_OF(scratch->buffers)];
        out->length = 0;
        apply_step(&normalizer->steps[i], *text, is_start, out);
        if (out->failed) return false;
        *text = buffer_text(out);
    }
    return true;
}

bool normalizer_apply(const struct normalizer *normalizer, struct text *text,
                      struct normalizer_scratch *scratch)
{
    return apply_steps(normalizer, text, true, scratch);
}

bool normalizer_apply_marked(const struct normalizer *normalizer, struct text text,
                             const struct marked_text *marked, struct normalizer_scratch *scratch,
                             struct marked_text *out)
{
    size_t start = text.data - marked->bytes.data, end = start + text.length;
    for (size_t at = start; at < end;) {
        bool is_quoted = marked_text_quotes(marked, (struct span){at, at + 1});
        size_t run_end = at;
        do
            unicode_next(buffer_text(&marked->bytes), &run_end);
        while (run_end < end &&
               marked_text_quotes(marked, (struct span){run_end, run_end + 1}) == is_quoted);
        struct text run = {marked->bytes.data + at, run_end - at};
        if (!apply_steps(normalizer, &run, at == start, scratch)) return false;
        marked_text_append(out, run, is_quoted);
        at = run_end;
    }
    return !marked_text_failed(out);
}

void normalizer_scratch_free(struct normalizer_scratch *scratch)
{
    for (size_t i = 0; i < COUNT_OF(scratch->buffers); i++)
        buffer_free(&scratch->buffers[i]);
}
