/* Text goes through: added tokens, the normalizer, added tokens again, the pre-tokenizer and BPE.
 */
#include "base/utf8.h"
#include "model/tokenizer/pipeline.h"
#include "model/tokenizer/tokenizer.h"

/* Offsets in a word are 32 bits wide, and Metaspace can make a text four times as long. */
enum { TEXT_BYTES_MAX = 1 << 29 };

/* All that one call of tokenizer_encode() writes to. */
struct encoding {
    const struct tokenizer *tokenizer;
    const struct marked_text *marked; /* NULL, or the whole input */
    struct normalizer_scratch normalized;
    struct marked_text normalized_marked;
    struct bpe_scratch scratch;
    bool has_passed_added_token;
    bool touches_quote; /* the text at hand, which lies between added tokens */
    struct buffer *ids;
    struct error *error;
};

typedef bool plain_encoder(struct encoding *encoding, struct text plain);

/* Encodes the tokens of `set` that are in the text, and hands the rest to `encode_plain`. */
static bool encode_around(struct encoding *encoding, const struct added_set *set,
                          struct added_search search, plain_encoder *encode_plain)
{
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
    bpe_encode(&encoding->tokenizer->bpe, word, encoding->touches_quote, &encoding->scratch,
               encoding->ids);
}

static bool split_and_encode(struct encoding *encoding, struct text text)
{
    return pre_tokenizer_split(&encoding->tokenizer->pre_tokenizer, text,
                               !encoding->has_passed_added_token, encode_word, encoding,
                               encoding->error);
}

/* Normalizes `text`, and says in `search` where to look for added tokens. Quotes are followed
 * through the normalizer only if a control token could be found in them. */
static bool normalize(struct encoding *encoding, struct text text, struct added_search *search)
{
    const struct tokenizer *tokenizer = encoding->tokenizer;
    if (!encoding->touches_quote || !tokenizer->added.normalized.has_control) {
        search->text = text;
        return normalizer_apply(&tokenizer->normalizer, &search->text, &encoding->normalized);
    }
    struct marked_text *out = &encoding->normalized_marked;
    marked_text_cut(out, 0);
    bool ok = normalizer_apply_marked(&tokenizer->normalizer, text, encoding->marked,
                                      &encoding->normalized, out);
    *search = (struct added_search){.text = buffer_text(&out->bytes), .marked = out};
    return ok;
}

static bool has_quote(const struct marked_text *marked, struct text part)
{
    if (!marked || part.length == 0) return false;
    size_t start = part.data - marked->bytes.data;
    return marked_text_quotes(marked, (struct span){start, start + part.length});
}

static bool normalize_and_encode(struct encoding *encoding, struct text text)
{
    encoding->touches_quote = has_quote(encoding->marked, text);
    struct added_search search = {0};
    if (!normalize(encoding, text, &search)) return FAIL_NO_MEMORY(encoding->error);
    if (search.text.length > TEXT_BYTES_MAX)
        return FAIL(encoding->error, "the text is longer than 512 MiB");
    return encode_around(encoding, &encoding->tokenizer->added.normalized, search,
                         split_and_encode);
}

/* `marked` is NULL, or holds `text`. */
static bool encode(const struct tokenizer *tokenizer, struct text text,
                   const struct marked_text *marked, struct buffer *ids, struct error *error)
{
    if (!utf8_is_valid(text)) return FAIL(error, "the text is not valid UTF-8");
    if (text.length == 0) return true;
    struct encoding encoding = {
        .tokenizer = tokenizer, .marked = marked, .ids = ids, .error = error};
    struct added_search search = {.text = text, .marked = marked};
    bool ok = encode_around(&encoding, &tokenizer->added.raw, search, normalize_and_encode);
    normalizer_scratch_free(&encoding.normalized);
    marked_text_free(&encoding.normalized_marked);
    bpe_scratch_free(&encoding.scratch);
    return ok;
}

bool tokenizer_encode(const struct tokenizer *tokenizer, struct text text, bool add_special_tokens,
                      struct buffer *ids, struct error *error)
{
    if (add_special_tokens) buffer_append_text(ids, buffer_text(&tokenizer->post_processor.before));
    if (!encode(tokenizer, text, NULL, ids, error)) return false;
    if (add_special_tokens) buffer_append_text(ids, buffer_text(&tokenizer->post_processor.after));
    return !ids->failed || FAIL_NO_MEMORY(error);
}

bool tokenizer_encode_marked(const struct tokenizer *tokenizer, const struct marked_text *marked,
                             struct buffer *ids, struct error *error)
{
    if (marked_text_failed(marked)) return FAIL_NO_MEMORY(error);
    return encode(tokenizer, buffer_text(&marked->bytes), marked, ids, error) &&
           (!ids->failed || FAIL_NO_MEMORY(error));
}
