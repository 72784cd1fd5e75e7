/* Text goes through: added tokens, the normalizer, added tokens again, the pre-tokenizer and BPE.
 * The file's "truncation" and "padding" are settings for training batches, and are not applied. */
#include "model/tokenizer/tokenizer.h"

#include <stdlib.h>
#include <unistd.h>

#include "model/json_file.h"
#include "model/path.h"
#include "model/tokenizer/added_tokens.h"
#include "model/tokenizer/bpe.h"
#include "model/tokenizer/component.h"
#include "model/tokenizer/post_processor.h"
#include "model/tokenizer/pre_tokenizer.h"
#include "model/tokenizer/unicode.h"

/* Offsets in a word are 32 bits wide, and NFC can triple a text. */
enum { TEXT_BYTES_MAX = 1 << 30 };

struct tokenizer {
    struct vocabulary vocabulary;
    struct added_tokens added;
    bool uses_nfc;
    struct pre_tokenizer pre_tokenizer;
    struct bpe bpe;
    struct post_processor post_processor;
    uint32_t eos_id;
};

static bool read_normalizer(void *uses_nfc, const json_t *component, struct error *error)
{
    *(bool *)uses_nfc = true;
    return component_is(component, "NFC") || component_refuse(component, error);
}

static bool read_decoder(void *count, const json_t *component, struct error *error)
{
    ++*(size_t *)count;
    return component_is(component, "ByteLevel") || component_refuse(component, error);
}

static bool check_decoder(const json_t *component, struct error *error)
{
    size_t count = 0;
    return component_read(component, "decoders", read_decoder, &count, error) &&
           (count == 1 || FAIL(error, "only a single ByteLevel is supported"));
}

static bool read_model(struct tokenizer *tokenizer, const json_t *model, size_t added_count,
                       struct error *error)
{
    /* The oldest files, such as GPT-2's, give no type. */
    if (json_object_get(model, "type") && !component_is(model, "BPE"))
        return component_refuse(model, error);
    return vocabulary_load(&tokenizer->vocabulary, json_object_get(model, "vocab"), added_count,
                           error) &&
           bpe_load(&tokenizer->bpe, model, &tokenizer->vocabulary, error);
}

static bool fail_in(const char *place, struct error *error)
{
    error_prefix(error, "%s", place);
    return false;
}

static bool read_pipeline(struct tokenizer *tokenizer, const json_t *root, struct error *error)
{
    const json_t *model = json_object_get(root, "model");
    const json_t *added = json_object_get(root, "added_tokens");
    if (!component_read(json_object_get(root, "normalizer"), "normalizers", read_normalizer,
                        &tokenizer->uses_nfc, error))
        return fail_in("normalizer", error);
    if (!pre_tokenizer_load(&tokenizer->pre_tokenizer, json_object_get(root, "pre_tokenizer"),
                            error))
        return fail_in("pre_tokenizer", error);
    if (!check_decoder(json_object_get(root, "decoder"), error)) return fail_in("decoder", error);
    if (!read_model(tokenizer, model, json_array_size(added), error))
        return fail_in("model", error);
    if (!added_tokens_load(&tokenizer->added, added, json_object_get(model, "vocab"),
                           tokenizer->uses_nfc, &tokenizer->vocabulary, error))
        return fail_in("added_tokens", error);
    if (!post_processor_load(&tokenizer->post_processor, json_object_get(root, "post_processor"),
                             tokenizer->vocabulary.size, error))
        return fail_in("post_processor", error);
    return true;
}

/* `eos_token` is a string, or an object with the string in "content". */
static bool read_eos(struct tokenizer *tokenizer, const json_t *config, struct error *error)
{
    const json_t *token = json_object_get(config, "eos_token");
    struct text content =
        component_text(json_is_object(token) ? json_object_get(token, "content") : token);
    if (content.length == 0) return true;
    tokenizer->eos_id = added_tokens_find(&tokenizer->added, content);
    if (tokenizer->eos_id == NO_TOKEN)
        tokenizer->eos_id = vocabulary_find(&tokenizer->vocabulary, content);
    return tokenizer->eos_id != NO_TOKEN ||
           FAIL(error, "eos_token \"%s\" is not in tokenizer.json", content.data);
}

static bool read_file(struct tokenizer *tokenizer, const char *path,
                      bool (*read_root)(struct tokenizer *, const json_t *, struct error *),
                      struct error *error)
{
    json_t *root = json_file_read(path, error);
    bool ok = root && (read_root(tokenizer, root, error) || fail_in(path, error));
    json_decref(root);
    return ok;
}

static bool read_folder(struct tokenizer *tokenizer, const char *folder, struct error *error)
{
    char path[PATH_MAX], config_path[PATH_MAX];
    if (!path_join(path, folder, "tokenizer.json", error) ||
        !path_join(config_path, folder, "tokenizer_config.json", error))
        return false;
    tokenizer->eos_id = NO_TOKEN;
    return read_file(tokenizer, path, read_pipeline, error) &&
           (access(config_path, F_OK) != 0 || read_file(tokenizer, config_path, read_eos, error));
}

struct tokenizer *tokenizer_load(const char *folder, struct error *error)
{
    struct tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (tokenizer ? read_folder(tokenizer, folder, error) : FAIL_NO_MEMORY(error)) return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}

void tokenizer_free(struct tokenizer *tokenizer)
{
    if (!tokenizer) return;
    post_processor_free(&tokenizer->post_processor);
    bpe_free(&tokenizer->bpe);
    pre_tokenizer_free(&tokenizer->pre_tokenizer);
    added_tokens_free(&tokenizer->added);
    vocabulary_free(&tokenizer->vocabulary);
    free(tokenizer);
}

/* All that one call of tokenizer_encode() writes to. */
struct encoding {
    const struct tokenizer *tokenizer;
    struct buffer normalized;
    struct bpe_scratch scratch;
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
    }
}

static void encode_word(void *context, struct text word)
{
    struct encoding *encoding = context;
    bpe_encode(&encoding->tokenizer->bpe, word, &encoding->scratch, encoding->ids);
}

static bool split_and_encode(struct encoding *encoding, struct text text)
{
    return pre_tokenizer_split(&encoding->tokenizer->pre_tokenizer, text, encode_word, encoding,
                               encoding->error);
}

static bool normalize_and_encode(struct encoding *encoding, struct text text)
{
    if (encoding->tokenizer->uses_nfc) {
        encoding->normalized.length = 0;
        unicode_nfc(text, &encoding->normalized);
        if (encoding->normalized.failed) return FAIL_NO_MEMORY(encoding->error);
        text = buffer_text(&encoding->normalized);
    }
    return encode_around(encoding, &encoding->tokenizer->added.normalized, text, split_and_encode);
}

bool tokenizer_encode(const struct tokenizer *tokenizer, struct text text, bool add_special_tokens,
                      struct buffer *ids, struct error *error)
{
    if (text.length > TEXT_BYTES_MAX) return FAIL(error, "the text is longer than 1 GiB");
    if (!unicode_is_valid(text)) return FAIL(error, "the text is not valid UTF-8");
    if (text.length == 0) text = text_of("");
    struct encoding encoding = {.tokenizer = tokenizer, .ids = ids, .error = error};
    if (add_special_tokens) buffer_append_text(ids, buffer_text(&tokenizer->post_processor.before));
    bool ok = encode_around(&encoding, &tokenizer->added.raw, text, normalize_and_encode);
    if (add_special_tokens) buffer_append_text(ids, buffer_text(&tokenizer->post_processor.after));
    buffer_free(&encoding.normalized);
    bpe_scratch_free(&encoding.scratch);
    return ok && (!ids->failed || FAIL_NO_MEMORY(error));
}

uint32_t tokenizer_size(const struct tokenizer *tokenizer)
{
    return tokenizer->vocabulary.size;
}

size_t tokenizer_longest_token(const struct tokenizer *tokenizer)
{
    return tokenizer->vocabulary.longest_bytes * (tokenizer->uses_nfc ? NFC_SHRINK_MAX : 1);
}

struct text tokenizer_bytes(const struct tokenizer *tokenizer, uint32_t id)
{
    return vocabulary_bytes(&tokenizer->vocabulary, id);
}

bool tokenizer_is_special(const struct tokenizer *tokenizer, uint32_t id)
{
    return id < tokenizer->vocabulary.size && tokenizer->vocabulary.tokens[id].is_special;
}

bool tokenizer_eos(const struct tokenizer *tokenizer, uint32_t *id)
{
    if (tokenizer->eos_id != NO_TOKEN) *id = tokenizer->eos_id;
    return tokenizer->eos_id != NO_TOKEN;
}
