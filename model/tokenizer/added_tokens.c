#include "model/tokenizer/added_tokens.h"

#include <stdlib.h>

#include "model/tokenizer/component.h"
#include "model/tokenizer/unicode.h"

/* A search may compare this many bytes at each place in the text. */
enum { CONTENT_BYTES_MAX = 1024 };

struct added_node {
    bool ends_token, is_control;
    bool has_prefix; /* its first character is the normalizer's, and stands for any space */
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
    set->has_control |= token.is_control;
}

/* Whether a token that is spelled from `start` to `end` must be read as plain text there. */
static bool is_only_quoted(const struct added_node *token, const struct added_search *search,
                           size_t start, size_t end)
{
    if (!token->is_control || !search->marked) return false;
    if (token->has_prefix) unicode_next(search->text, &start);
    size_t offset = search->text.data - search->marked->bytes.data;
    return marked_text_quotes(search->marked, (struct span){offset + start, offset + end});
}

/* The longest token that starts at `start`, with its end; or NULL. */
static const struct added_node *longest_at(const struct added_set *set,
                                           const struct added_search *search, size_t start,
                                           size_t *end)
{
    struct text text = search->text;
    const struct added_node *longest = NULL;
    uint32_t node = 0;
    for (size_t at = start; at < text.length; at++) {
        node = pair_map_get(&set->children, node, (unsigned char)text.data[at]);
        if (node == PAIR_ABSENT) break;
        if (!set->nodes[node].ends_token ||
            is_only_quoted(&set->nodes[node], search, start, at + 1))
            continue;
        longest = &set->nodes[node];
        *end = at + 1;
    }
    return longest;
}

uint32_t added_tokens_find(const struct added_tokens *added, struct text content)
{
    size_t end = 0;
    const struct added_node *token =
        longest_at(&added->all, &(struct added_search){.text = content}, 0, &end);
    return token && end == content.length ? token->id : NO_TOKEN;
}

static bool set_reserve(struct added_set *set, uint32_t id)
{
    bool is_found = false;
    for (struct added_node *node = set->nodes; node < set->nodes + set->node_count; node++)
        if (node->ends_token && node->id == id) is_found = node->is_control = true;
    set->has_control |= is_found;
    return is_found;
}

bool added_tokens_reserve(struct added_tokens *added, uint32_t id)
{
    bool is_raw = set_reserve(&added->raw, id);
    return set_reserve(&added->normalized, id) || is_raw;
}

uint32_t added_set_next(const struct added_set *set, struct added_search *search,
                        struct text *plain)
{
    struct text text = search->text;
    const struct added_node *token = NULL;
    size_t start = search->offset, end = 0;
    for (; start < text.length; start++) {
        if (!set->first_bytes[(unsigned char)text.data[start]]) continue;
        token = longest_at(set, search, start, &end);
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

struct reading {
    struct added_tokens *added;
    const json_t *vocab;
    struct vocabulary *vocabulary;
    const struct normalizer *normalizer;
    struct normalizer_scratch scratch;
    uint32_t next_id;
};

/* What is looked for in the text, and what the token decodes from. */
static bool read_spelling(struct reading *reading, const json_t *entry, struct text *spelling,
                          struct error *error)
{
    *spelling = field_text(entry, "content");
    return !component_option_is_set(entry, "normalized") ||
           normalizer_apply(reading->normalizer, spelling, &reading->scratch) ||
           FAIL_NO_MEMORY(error);
}

static bool make_room(struct reading *reading, const json_t *list, struct error *error)
{
    size_t all_bytes = 0, raw_bytes = 0, normalized_bytes = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        struct text spelling;
        if (!read_spelling(reading, entry, &spelling, error)) return false;
        all_bytes += json_string_length(json_object_get(entry, "content"));
        if (component_option_is_set(entry, "normalized"))
            normalized_bytes += spelling.length;
        else
            raw_bytes += spelling.length;
    }
    struct added_tokens *added = reading->added;
    return (set_init(&added->all, all_bytes) && set_init(&added->raw, raw_bytes) &&
            set_init(&added->normalized, normalized_bytes)) ||
           FAIL_NO_MEMORY(error);
}

/* Like the tokenizers library, this does not read an entry's "id": a token keeps the id that it has
 * in the vocabulary, or takes the next one. */
static bool choose_id(struct reading *reading, struct text content, uint32_t *id,
                      struct error *error)
{
    const json_t *known = json_object_getn(reading->vocab, content.data, content.length);
    *id = known ? json_integer_value(known) : added_tokens_find(reading->added, content);
    if (*id != NO_TOKEN) return true;
    *id = reading->next_id++;
    return vocabulary_key(reading->vocabulary, *id).length == 0 ||
           FAIL(error, "id %u already belongs to another token", *id);
}

static bool read_token(struct reading *reading, const json_t *entry, struct error *error)
{
    struct text content = field_text(entry, "content"), spelling;
    if (content.length == 0 || content.length > CONTENT_BYTES_MAX)
        return FAIL(error, "content must be a string of 1 to %d bytes", CONTENT_BYTES_MAX);
    bool is_normalized = component_option_is_set(entry, "normalized");
    struct added_node token = {
        .ends_token = true,
        .is_control = component_option_is_set(entry, "special"),
        .has_prefix = is_normalized && reading->normalizer->prepends,
        .strips_left = component_option_is_set(entry, "lstrip"),
        .strips_right = component_option_is_set(entry, "rstrip"),
    };
    if (!component_forbid_option(entry, "single_word", error) ||
        !choose_id(reading, content, &token.id, error) ||
        !read_spelling(reading, entry, &spelling, error))
        return false;
    struct added_tokens *added = reading->added;
    set_insert(&added->all, content, token);
    set_insert(is_normalized ? &added->normalized : &added->raw, spelling, token);
    return vocabulary_add(reading->vocabulary, token.id, spelling, token.is_control, error);
}

bool added_tokens_load(struct added_tokens *added, const json_t *list, const json_t *vocab,
                       const struct normalizer *normalizer, struct vocabulary *vocabulary,
                       struct error *error)
{
    if (list && !json_is_array(list)) return FAIL(error, "not a list");
    struct reading reading = {
        .added = added,
        .vocab = vocab,
        .vocabulary = vocabulary,
        .normalizer = normalizer,
        .next_id = json_object_size(vocab),
    };
    bool ok = make_room(&reading, list, error);
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        ok = read_token(&reading, json_array_get(list, i), error);
        if (!ok) error_prefix(error, "entry %zu", i);
    }
    normalizer_scratch_free(&reading.scratch);
    return ok;
}

static void set_free(struct added_set *set)
{
    pair_map_free(&set->children);
    free(set->nodes);
}

void added_tokens_free(struct added_tokens *added)
{
    set_free(&added->all);
    set_free(&added->raw);
    set_free(&added->normalized);
}
