/* Text goes through: added tokens, the normalizer, added tokens again, the pre-tokenizer and BPE.
 */
#include "model/tokenizer/pipeline.h"
#include "model/tokenizer/tokenizer.h"
#include "model/tokenizer/unicode.h"

/* Offsets in a word are 32 bits wide, and Metaspace can make a text four times as long. */
enum { TEXT_BYTES_MAX = 1 << 29 };

/* All that one call of tokenizer_encode() writes to. */
struct encoding {
    const struct tokenizer *tokenizer;
    struct normalizer_scratch normalized;
    struct bpe_scratch scratch;
    bool has_passed_added_token;
    struct buffer *ids;
    struct error *error;
};

typedef bool plain_encoder(struct encoding *encoding, struct text plain);

/* Encodes the tokens of `set` that are in the text, and hands the rest to `encode_plain`. */
static bool encode_around(struct encoding *encoding, const struct added_set *set, struct text text,
                          plain_encoder *encode_plain)
{
    struct added_search search = {.text = text};
    for (;;) {
        struct text plain;
        uint32_t id = added_set_next(set, &search, &plain);
        if (!encode_plain(encoding, plain)) return false;
        if (id == NO_TOKEN) return true;
        buffer_append(encoding->ids, &id, sizeof id);
        encoding->has_passed_added_token = true;
    }
}

static void encode_word(void *context, struct text word)
{
    struct encoding *encoding = context;
    bpe_encode(&encoding->tokenizer->bpe, word, &encoding->scratch, encoding->ids);
}

static bool split_and_encode(struct encoding *encoding, struct text text)
{
    return pre_tokenizer_split(&encoding->tokenizer->pre_tokenizer, text,
                               !encoding->has_passed_added_token, encode_word, encoding,
                               encoding->error);
}

static bool normalize_and_encode(struct encoding *encoding, struct text text)
{
    if (!normalizer_apply(&encoding->tokenizer->normalizer, &text, &encoding->normalized))
        return FAIL_NO_MEMORY(encoding->error);
    if (text.length > TEXT_BYTES_MAX)
        return FAIL(encoding->error, "the text is longer than 512 MiB");
    return encode_around(encoding, &encoding->tokenizer->added.normalized, text, split_and_encode);
}

bool tokenizer_encode(const struct tokenizer *tokenizer, struct text text, bool add_special_tokens,
                      struct buffer *ids, struct error *error)
{
    if (!unicode_is_valid(text)) return FAIL(error, "the text is not valid UTF-8");
    if (text.length == 0) text = text_of("");
    struct encoding encoding = {.tokenizer = tokenizer, .ids = ids, .error = error};
    if (add_special_tokens) buffer_append_text(ids, buffer_text(&tokenizer->post_processor.before));
    bool ok = encode_around(&encoding, &tokenizer->added.raw, text, normalize_and_encode);
    if (add_special_tokens) buffer_append_text(ids, buffer_text(&tokenizer->post_processor.after));
    normalizer_scratch_free(&encoding.normalized);
    bpe_scratch_free(&encoding.scratch);
    return ok && (!ids->failed || FAIL_NO_MEMORY(error));
}
