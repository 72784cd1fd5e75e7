/* Finds where tokens start in the text that they were made from, by walking along both. */
#include "base/utf8.h"
#include "model/tokenizer/pipeline.h"
#include "model/tokenizer/tokenizer.h"
#include "model/tokenizer/unicode.h"

struct walk {
    struct text text;
    size_t offset;
    uint32_t characters; /* before `offset` */
};

/* Whether the text has a space here, or the mark that is decoded as one. */
static bool is_at_space(const struct walk *walk, const struct decoder *decoder)
{
    struct text rest = {walk->text.data + walk->offset, walk->text.length - walk->offset};
    struct text mark = literal_text(&decoder->unmark.from);
    return text_starts_with(rest, text_of(" ")) || (mark.length && text_starts_with(rest, mark));
}

static void walk_over(struct walk *walk, const struct tokenizer *tokenizer, struct text bytes)
{
    bool adds_spaces = tokenizer->normalizer.prepends ||
                       tokenizer->pre_tokenizer.metaspace.scheme != PREPEND_NEVER;
    for (size_t i = 0; i < bytes.length && walk->offset < walk->text.length; i++) {
        if (utf8_is_continuation(bytes.data[i])) continue;
        if (adds_spaces && bytes.data[i] == ' ' && !is_at_space(walk, &tokenizer->decoder))
            continue;
        unicode_next(walk->text, &walk->offset);
        walk->characters++;
    }
}

void tokenizer_offsets(const struct tokenizer *tokenizer, struct text text, bool add_special_tokens,
                       const uint32_t *ids, size_t count, uint32_t *offsets)
{
    size_t added_count =
        add_special_tokens ? tokenizer->post_processor.before.length / sizeof(uint32_t) : 0;
    struct walk walk = {.text = text};
    for (size_t i = 0; i < count; i++) {
        struct text bytes = i < added_count ? text_of("") : tokenizer_bytes(tokenizer, ids[i]);
        bool is_mid_character =
            walk.characters && bytes.length && utf8_is_continuation(*bytes.data);
        offsets[i] = walk.characters - is_mid_character;
        walk_over(&walk, tokenizer, bytes);
    }
}
