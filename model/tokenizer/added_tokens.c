#include "model/tokenizer/added_tokens.h"

#include <stdlib.h>

#include "model/tokenizer/component.h"
#include "model/tokenizer/unicode.h"

/* A search may compare this many bytes at each place in the text. */
enum { CONTENT_BYTES_MAX = 1024 };

struct added_node {
    bool ends_token;
    bool strips_left, strips_right; /* white space beside the token is part of it */
    uint32_t id;
};

static bool set_init(struct added_set *set, size_t content_bytes)
{
    set->node_count = 1;
    set->nodes = calloc(content_bytes + 1, sizeof *set->nodes);
    return set->nodes && pair_map_init(&set->children, content_bytes);
}

static void set_insert(struct added_set *set, struct text content, struct added_node token)
{
    uint32_t node = 0;
    for (size_t i = 0; i < content.length; i++) {
        unsigned char byte = content.data[i];
        uint32_t child = pair_map_get(&set->children, node, byte);
        if (child == PAIR_ABSENT) {
            child = set->node_count++;
            pair_map_set(&set->children, node, byte, child);
        }
        node = child;
    }
    set->first_bytes[(unsigned char)content.data[0]] = true;
    set->nodes[node] = token;
}

/* The longest token that starts at `start`, with its end; or NULL. */
static const struct added_node *longest_at(const struct added_set *set, struct text text,
                                           size_t start, size_t *end)
{
    const struct added_node *longest = NULL;
    uint32_t node = 0;
    for (size_t at = start; at < text.length; at++) {
        node = pair_map_get(&set->children, node, (unsigned char)text.data[at]);
        if (node == PAIR_ABSENT) break;
        if (!set->nodes[node].ends_token) continue;
        longest = &set->nodes[node];
        *end = at + 1;
    }
    return longest;
}

uint32_t added_tokens_find(const struct added_tokens *added, struct text content)
{
    const struct added_set *sets[] = {&added->raw, &added->normalized};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        size_t end = 0;
        const struct added_node *token = longest_at(sets[i], content, 0, &end);
        if (token && end == content.length) return token->id;
    }
    return NO_TOKEN;
}

uint32_t added_set_next(const struct added_set *set, struct added_search *search,
                        struct text *plain)
{
    struct text text = search->text;
    const struct added_node *token = NULL;
    size_t start = search->offset, end = 0;
    for (; start < text.length; start++) {
        if (!set->first_bytes[(unsigned char)text.data[start]]) continue;
        token = longest_at(set, text, start, &end);
        if (token) break;
    }
    size_t plain_start = search->plain_offset;
    *plain = (struct text){text.data + plain_start, MAX(start, plain_start) - plain_start};
    if (!token) return NO_TOKEN;
    if (token->strips_left) *plain = unicode_trim_end(*plain);
    search->offset = end;
    search->plain_offset =
        token->strips_right ? unicode_skip_spaces(text, MAX(end, plain_start)) : end;
    return token->id;
}

static bool insert_token(struct added_tokens *added, const json_t *entry, uint32_t id,
                         bool uses_nfc, struct error *error)
{
    struct text content = component_text(json_object_get(entry, "content"));
    struct added_node token = {
        .ends_token = true,
        .strips_left = component_option_is_set(entry, "lstrip"),
        .strips_right = component_option_is_set(entry, "rstrip"),
        .id = id,
    };
    bool is_normalized = component_option_is_set(entry, "normalized");
    if (is_normalized && uses_nfc) {
        struct buffer composed = {0};
        unicode_nfc(content, &composed);
        bool is_composed = text_equal(content, buffer_text(&composed));
        buffer_free(&composed);
        if (!is_composed) return FAIL(error, "normalized is set, but the content is not in NFC");
    }
    set_insert(is_normalized ? &added->normalized : &added->raw, content, token);
    return true;
}

/* Like the tokenizers library, this does not read an entry's "id": a token keeps the id that it has
 * in the vocabulary, or takes the next one. */
static bool read_token(struct added_tokens *added, const json_t *entry, const json_t *vocab,
                       uint32_t *next_id, bool uses_nfc, struct vocabulary *vocabulary,
                       struct error *error)
{
    struct text content = component_text(json_object_get(entry, "content"));
    if (content.length == 0 || content.length > CONTENT_BYTES_MAX)
        return FAIL(error, "content must be a string of 1 to %d bytes", CONTENT_BYTES_MAX);
    if (!component_forbid_option(entry, "single_word", error)) return false;
    const json_t *known = json_object_getn(vocab, content.data, content.length);
    uint32_t id = known ? json_integer_value(known) : added_tokens_find(added, content);
    if (id == NO_TOKEN) {
        id = (*next_id)++;
        if (vocabulary_bytes(vocabulary, id).length)
            return FAIL(error, "id %u already belongs to another token", id);
    }
    return vocabulary_add(vocabulary, id, content, component_option_is_set(entry, "special"),
                          error) &&
           insert_token(added, entry, id, uses_nfc, error);
}

bool added_tokens_load(struct added_tokens *added, const json_t *list, const json_t *vocab,
                       bool uses_nfc, struct vocabulary *vocabulary, struct error *error)
{
    if (list && !json_is_array(list)) return FAIL(error, "not a list");
    size_t content_bytes = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        content_bytes += json_string_length(json_object_get(json_array_get(list, i), "content"));
    if (!set_init(&added->raw, content_bytes) || !set_init(&added->normalized, content_bytes))
        return FAIL_NO_MEMORY(error);
    uint32_t next_id = json_object_size(vocab);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (read_token(added, json_array_get(list, i), vocab, &next_id, uses_nfc, vocabulary,
                       error))
            continue;
        error_prefix(error, "entry %zu", i);
        return false;
    }
    return true;
}

static void set_free(struct added_set *set)
{
    pair_map_free(&set->children);
    free(set->nodes);
}

void added_tokens_free(struct added_tokens *added)
{
    set_free(&added->raw);
    set_free(&added->normalized);
}
