/* Loading and look-ups. The file's "truncation" and "padding" are settings for training batches,
 * and are not applied. */
#include "model/tokenizer/tokenizer.h"

#include <stdlib.h>
#include <unistd.h>

#include "model/json_file.h"
#include "model/path.h"
#include "model/tokenizer/component.h"
#include "model/tokenizer/pipeline.h"

static bool read_decoder(struct tokenizer *tokenizer, const json_t *component, struct error *error)
{
    return decoder_load(&tokenizer->decoder, component, error) &&
           (tokenizer->decoder.is_byte_level == tokenizer->pre_tokenizer.is_byte_level ||
            FAIL(error,
                 "ByteLevel must be in both the pre_tokenizer and the decoder, or in neither"));
}

static bool read_model(struct tokenizer *tokenizer, const json_t *model, size_t added_count,
                       struct error *error)
{
    /* The oldest files, such as GPT-2's, give no type. */
    if (json_object_get(model, "type") && !component_is(model, "BPE"))
        return component_refuse(model, error);
    return vocabulary_load(&tokenizer->vocabulary, json_object_get(model, "vocab"),
                           &tokenizer->decoder, added_count, error) &&
           bpe_load(&tokenizer->bpe, model, &tokenizer->vocabulary, error);
}

static bool read_pipeline(struct tokenizer *tokenizer, const json_t *root, struct error *error)
{
    const json_t *model = json_object_get(root, "model");
    const json_t *added = json_object_get(root, "added_tokens");
    if (!normalizer_load(&tokenizer->normalizer, json_object_get(root, "normalizer"), error))
        return FAIL_IN(error, "normalizer");
    if (!pre_tokenizer_load(&tokenizer->pre_tokenizer, json_object_get(root, "pre_tokenizer"),
                            error))
        return FAIL_IN(error, "pre_tokenizer");
    if (!read_decoder(tokenizer, json_object_get(root, "decoder"), error))
        return FAIL_IN(error, "decoder");
    if (!read_model(tokenizer, model, json_array_size(added), error))
        return FAIL_IN(error, "model");
    if (!added_tokens_load(&tokenizer->added, added, json_object_get(model, "vocab"),
                           &tokenizer->normalizer, &tokenizer->vocabulary, error))
        return FAIL_IN(error, "added_tokens");
    bpe_note_control_tokens(&tokenizer->bpe);
    if (!post_processor_load(&tokenizer->post_processor, json_object_get(root, "post_processor"),
                             tokenizer->vocabulary.size, error))
        return FAIL_IN(error, "post_processor");
    return true;
}

/* `eos_token` is a string, or an object with the string in "content". */
static bool read_eos(struct tokenizer *tokenizer, const json_t *config, struct error *error)
{
    const json_t *token = json_object_get(config, "eos_token");
    struct text content =
        json_text(json_is_object(token) ? json_object_get(token, "content") : token);
    if (content.length == 0) return true;
    return tokenizer_find_token(tokenizer, content, &tokenizer->eos_id) ||
           FAIL(error, "eos_token \"%s\" is not in tokenizer.json", content.data);
}

static bool read_file(struct tokenizer *tokenizer, const char *path,
                      bool (*read_root)(struct tokenizer *, const json_t *, struct error *),
                      struct error *error)
{
    json_t *root = json_file_read(path, error);
    bool ok = root && (read_root(tokenizer, root, error) || FAIL_IN(error, "%s", path));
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

void tokenizer_reserve_if_added(struct tokenizer *tokenizer, uint32_t id)
{
    if (vocabulary_is_control(&tokenizer->vocabulary, id) ||
        !added_tokens_reserve(&tokenizer->added, id))
        return;
    tokenizer->vocabulary.tokens[id].is_control = true;
    bpe_note_control_tokens(&tokenizer->bpe);
}

uint32_t tokenizer_size(const struct tokenizer *tokenizer)
{
    return tokenizer->vocabulary.size;
}

size_t tokenizer_longest_token(const struct tokenizer *tokenizer)
{
    return tokenizer->vocabulary.longest_bytes * tokenizer->normalizer.shrink_max;
}

struct text tokenizer_bytes(const struct tokenizer *tokenizer, uint32_t id)
{
    return vocabulary_decoded(&tokenizer->vocabulary, id);
}

bool tokenizer_is_special(const struct tokenizer *tokenizer, uint32_t id)
{
    return vocabulary_is_special(&tokenizer->vocabulary, id);
}

bool tokenizer_find_token(const struct tokenizer *tokenizer, struct text name, uint32_t *id)
{
    uint32_t found = added_tokens_find(&tokenizer->added, name);
    if (found == NO_TOKEN) found = vocabulary_find(&tokenizer->vocabulary, name);
    if (found != NO_TOKEN) *id = found;
    return found != NO_TOKEN;
}

bool tokenizer_eos(const struct tokenizer *tokenizer, uint32_t *id)
{
    if (tokenizer->eos_id != NO_TOKEN) *id = tokenizer->eos_id;
    return tokenizer->eos_id != NO_TOKEN;
}
