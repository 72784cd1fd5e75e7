#include "model/tokenizer/alphabet.h"

#include "model/tokenizer/component.h"
#include "model/tokenizer/unicode.h"

static bool read_fallbacks(struct alphabet *alphabet, const json_t *model, struct error *error)
{
    bool has_byte_fallback = component_option_is_set(model, "byte_fallback");
    for (unsigned byte = 0; byte < COUNT_OF(alphabet->fallback_ids); byte++) {
        char key[sizeof "<0x0A>"];
        snprintf(key, sizeof key, "<0x%02X>", byte);
        alphabet->fallback_ids[byte] =
            has_byte_fallback ? vocabulary_find(alphabet->vocabulary, text_of(key)) : NO_TOKEN;
    }
    struct text unknown = field_text(model, "unk_token");
    alphabet->unknown_id =
        unknown.length ? vocabulary_find(alphabet->vocabulary, unknown) : NO_TOKEN;
    alphabet->fuses_unknown = component_option_is_set(model, "fuse_unk");
    return unknown.length == 0 || alphabet->unknown_id != NO_TOKEN ||
           FAIL(error, "unk_token \"%s\" is not in the vocab", unknown.data);
}

bool alphabet_load(struct alphabet *alphabet, const json_t *model,
                   const struct vocabulary *vocabulary, struct error *error)
{
    alphabet->vocabulary = vocabulary;
    bool lacks_a_byte = false;
    for (size_t i = 0; i < COUNT_OF(alphabet->byte_ids); i++) {
        char byte = (char)i;
        alphabet->byte_ids[i] = vocabulary_find(vocabulary, (struct text){&byte, 1});
        lacks_a_byte |= alphabet->byte_ids[i] == NO_TOKEN;
    }
    if (!vocabulary->decoder->is_byte_level) return read_fallbacks(alphabet, model, error);
    /* These two have no effect when every byte has a token. */
    return !lacks_a_byte || (component_forbid_option(model, "byte_fallback", error) &&
                             component_forbid_option(model, "unk_token", error));
}

static bool is_letter(const struct alphabet *alphabet, uint32_t id, bool avoids_control)
{
    return id != NO_TOKEN && !(avoids_control && vocabulary_is_control(alphabet->vocabulary, id));
}

static uint32_t spell_bytes(const struct alphabet *alphabet, struct text word, bool avoids_control,
                            uint32_t *letters)
{
    uint32_t count = 0;
    for (size_t i = 0; i < word.length; i++) {
        letters[count] = alphabet->byte_ids[(unsigned char)word.data[i]];
        count += is_letter(alphabet, letters[count], avoids_control);
    }
    return count;
}

static bool spell_fallback(const struct alphabet *alphabet, struct text character,
                           uint32_t *letters)
{
    for (size_t i = 0; i < character.length; i++) {
        letters[i] = alphabet->fallback_ids[(unsigned char)character.data[i]];
        if (letters[i] == NO_TOKEN) return false;
    }
    return true;
}

/* As in the tokenizers library, an unknown token waits for the next character that has a token of
 * its own, so it comes after any fallback bytes that follow it in the text. */
static uint32_t spell_characters(const struct alphabet *alphabet, struct text word,
                                 bool avoids_control, uint32_t *letters)
{
    uint32_t count = 0;
    bool owes_unknown = false;
    for (size_t start = 0, end = 0; start < word.length; start = end) {
        unicode_next(word, &end);
        struct text character = {word.data + start, end - start};
        uint32_t id = character.length == 1 ? alphabet->byte_ids[(unsigned char)*character.data]
                                            : vocabulary_find(alphabet->vocabulary, character);
        if (is_letter(alphabet, id, avoids_control)) {
            if (owes_unknown) letters[count++] = alphabet->unknown_id;
            owes_unknown = false;
            letters[count++] = id;
        } else if (spell_fallback(alphabet, character, letters + count)) {
            count += character.length;
        } else if (alphabet->unknown_id != NO_TOKEN) {
            if (owes_unknown && !alphabet->fuses_unknown) letters[count++] = alphabet->unknown_id;
            owes_unknown = true;
        }
    }
    if (owes_unknown) letters[count++] = alphabet->unknown_id;
    return count;
}

uint32_t alphabet_spell(const struct alphabet *alphabet, struct text word, bool avoids_control,
                        uint32_t *letters)
{
    return alphabet->vocabulary->decoder->is_byte_level
               ? spell_bytes(alphabet, word, avoids_control, letters)
               : spell_characters(alphabet, word, avoids_control, letters);
}
