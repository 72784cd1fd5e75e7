#include "model/tokenizer/decoder.h"

#include <ctype.h>
#include <stdlib.h>

#include "model/tokenizer/component.h"
#include "model/tokenizer/metaspace.h"
#include "model/tokenizer/unicode.h"

/* In the order in which they may come. */
enum stage { STAGE_NONE, STAGE_UNMARK, STAGE_BYTE_FALLBACK, STAGE_FUSE, STAGE_STRIP };

struct reading {
    struct decoder *decoder;
    enum stage stage; /* of the last step */
};

static bool read_metaspace(struct decoder *decoder, const json_t *component, struct error *error)
{
    struct metaspace metaspace;
    if (!metaspace_read(&metaspace, component, error)) return false;
    decoder->unmark = (struct replacement){metaspace.mark, LITERAL_SPACE};
    decoder->first_token_drops_marks = metaspace.scheme != PREPEND_NEVER;
    return true;
}

static bool read_strip(struct decoder *decoder, const json_t *component, enum stage previous,
                       struct error *error)
{
    decoder->strips_space = true;
    return (previous == STAGE_FUSE && field_is(component, "content", " ") &&
            json_integer_value(json_object_get(component, "start")) == 1 &&
            !component_option_is_set(component, "stop")) ||
           FAIL(error, "Strip is supported only after Fuse, and for one leading space");
}

static enum stage stage_of(const json_t *component)
{
    if (component_is(component, "ByteLevel") || component_is(component, "Replace") ||
        component_is(component, "Metaspace"))
        return STAGE_UNMARK;
    if (component_is(component, "ByteFallback")) return STAGE_BYTE_FALLBACK;
    if (component_is(component, "Fuse")) return STAGE_FUSE;
    return component_is(component, "Strip") ? STAGE_STRIP : STAGE_NONE;
}

static bool read_step(void *target, const json_t *component, struct error *error)
{
    struct reading *reading = target;
    struct decoder *decoder = reading->decoder;
    enum stage previous = reading->stage;
    reading->stage = stage_of(component);
    if (reading->stage == STAGE_NONE) return component_refuse(component, error);
    if (reading->stage <= previous || decoder->is_byte_level)
        return FAIL(error, "%s is not supported in this place", component_type(component));
    if (component_is(component, "Replace"))
        return replacement_read(&decoder->unmark, component, error);
    if (component_is(component, "Metaspace")) return read_metaspace(decoder, component, error);
    if (reading->stage == STAGE_STRIP) return read_strip(decoder, component, previous, error);
    decoder->is_byte_level = component_is(component, "ByteLevel");
    decoder->has_byte_fallback |= reading->stage == STAGE_BYTE_FALLBACK;
    return true;
}

bool decoder_load(struct decoder *decoder, const json_t *component, struct error *error)
{
    struct reading reading = {decoder, STAGE_NONE};
    return component_read(component, "decoders", read_step, &reading, error) &&
           (reading.stage != STAGE_NONE || FAIL(error, "a file without one is not supported"));
}

/* Printable Latin-1 stands for itself. The other 68 bytes take, in order, U+0100 and up. */
static int byte_spelled_as(int32_t code)
{
    if (code <= 0xff) return code > ' ' && (code < 0x7f || code > 0xa0) && code != 0xad ? code : -1;
    if (code <= 0x120) return code - 0x100;
    if (code <= 0x142) return code - 0x121 + 0x7f;
    return code == 0x143 ? 0xad : -1;
}

bool decoder_unspell(const struct decoder *decoder, struct text spelling, struct buffer *out)
{
    if (!decoder->is_byte_level) {
        buffer_append_text(out, spelling);
        return !out->failed;
    }
    char *bytes = buffer_extend(out, spelling.length);
    if (!bytes) return false;
    size_t count = 0;
    for (size_t at = 0; at < spelling.length;) {
        int byte = byte_spelled_as(unicode_next(spelling, &at));
        if (byte < 0) {
            memcpy(bytes, spelling.data, spelling.length);
            return false;
        }
        bytes[count++] = (char)byte;
    }
    out->length -= spelling.length - count;
    return true;
}

static bool spells_fallback_byte(struct text spelling)
{
    return spelling.length == strlen("<0x0A>") && text_starts_with(spelling, text_of("<0x")) &&
           isxdigit((unsigned char)spelling.data[3]) && isxdigit((unsigned char)spelling.data[4]) &&
           spelling.data[5] == '>';
}

bool decoder_decode(const struct decoder *decoder, struct text spelling, struct buffer *out)
{
    if (decoder->has_byte_fallback && spells_fallback_byte(spelling)) {
        buffer_append(out, &(uint8_t){strtoul(spelling.data + 1, NULL, 16)}, 1);
        return true;
    }
    if (decoder->is_byte_level)
        decoder_unspell(decoder, spelling, out);
    else
        replacement_apply(&decoder->unmark, spelling, out);
    return false;
}
