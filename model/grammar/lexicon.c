#include "model/grammar/lexicon.h"

#include <utf8proc.h>

/* Chosen so that the classes of common patterns hold each alphabet wholly or miss its tokens' first
 * bytes. The fifth leaves out Unicode's spaces, which "." and "\S" do not all take. */
const struct alphabet_ranges slice_alphabets[SLICE_COUNT] = {
    {1, {{'a', 'z'}}},
    {2, {{'A', 'Z'}, {'a', 'z'}}},
    {3, {{' ', ' '}, {'A', 'Z'}, {'a', 'z'}}},
    {4, {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}},
    {10,
     {{' ', ' '},
      {'A', 'Z'},
      {'a', 'z'},
      {0xa1, 0x167f},
      {0x1681, 0x1fff},
      {0x2060, 0x2fff},
      {0x3001, FIRST_SURROGATE - 1},
      {LAST_SURROGATE + 1, 0xfefe},
      {0xff00, 0xffff},
      {FIRST_ASTRAL, LAST_CODE_POINT}}},
    {1, {{' ', '~'}}},
    {2, {{' ', FIRST_SURROGATE - 1}, {LAST_SURROGATE + 1, LAST_CODE_POINT}}},
};

enum { ASCII_COUNT = 128, WIDEST_SLICE = SLICE_COUNT - 1 };

/* A bit for each slice whose alphabet has the character. */
static uint8_t slices_with(uint32_t character)
{
    uint8_t slices = 0;
    for (int slice = 0; slice < SLICE_COUNT; slice++)
        for (uint32_t i = 0; i < slice_alphabets[slice].count; i++) {
            struct range range = slice_alphabets[slice].ranges[i];
            if (character >= range.low && character <= range.high) slices |= 1 << slice;
        }
    return slices;
}

/* Whether the bytes are the start of one character, and no more. */
static bool is_unfinished_character(const uint8_t *bytes, size_t length)
{
    /* Every lead byte can go on with the least or the greatest continuation byte. */
    for (int filler = 0x80; length < 4 && filler <= 0xbf; filler += 0x3f) {
        uint8_t filled[4] = {filler, filler, filler, filler};
        int32_t character;
        memcpy(filled, bytes, length);
        if (utf8proc_iterate(filled, sizeof filled, &character) > (ssize_t)length) return true;
    }
    return false;
}

static int find_group(const struct spelling *spelling, const uint8_t *ascii_slices,
                      uint32_t *characters)
{
    uint8_t slices = UINT8_MAX;
    for (uint32_t i = 0; i < spelling->length; ++*characters) {
        int32_t character = spelling->bytes[i];
        if (character == '"' || character == '\\') return GROUP_STRING_SYNTAX;
        if (character < ' ') return GROUP_OTHER;
        if (character < ASCII_COUNT) {
            slices &= ascii_slices[character];
            i++;
            continue;
        }
        ssize_t size = utf8proc_iterate(spelling->bytes + i, spelling->length - i, &character);
        if (size < 0 && !is_unfinished_character(spelling->bytes + i, spelling->length - i))
            return GROUP_OTHER;
        slices &= size < 0 ? 1 << WIDEST_SLICE : slices_with(character);
        i = size < 0 ? spelling->length : i + size;
    }
    return *characters > LONGEST_SLICED ? GROUP_STRING_SYNTAX : __builtin_ctz(slices);
}

static void add_textual(struct lexicon *lexicon, struct spelling *spelling,
                        const uint8_t *ascii_slices, struct buffer *groups)
{
    uint32_t characters = 0;
    int group = find_group(spelling, ascii_slices, &characters);
    if (group < SLICE_COUNT) spelling->characters = characters;
    buffer_append(&groups[group], spelling, sizeof *spelling);
    mask_add(lexicon->textual, spelling->token);
    lexicon->longest_token_bytes = MAX(lexicon->longest_token_bytes, spelling->length);
    if (group >= SLICE_COUNT) return;
    mask_add(lexicon->slices[group], spelling->token);
    mask_add(lexicon->no_longer_than[characters], spelling->token);
    lexicon->longest_in_slice[group] = MAX(lexicon->longest_in_slice[group], characters);
}

static void sort_tokens(struct lexicon *lexicon, struct buffer *groups)
{
    uint8_t ascii_slices[ASCII_COUNT];
    for (uint32_t character = 0; character < ASCII_COUNT; character++)
        ascii_slices[character] = slices_with(character);
    /* Until the loop has passed a token, `opaque` says whether it is an end token. */
    for (uint32_t i = 0; i < lexicon->end_token_count; i++)
        mask_add(lexicon->opaque, lexicon->end_tokens[i]);
    for (uint32_t token = 0; token < lexicon->vocab_size; token++) {
        struct text bytes = tokenizer_bytes(lexicon->tokenizer, token);
        struct spelling spelling = {(const uint8_t *)bytes.data, token, bytes.length, 1};
        if (mask_has(lexicon->opaque, token))
            mask_remove(lexicon->opaque, token);
        else if (!bytes.length || bytes.length > LONGEST_TOKEN_BYTES ||
                 tokenizer_is_special(lexicon->tokenizer, token))
            mask_add(lexicon->opaque, token);
        else
            add_textual(lexicon, &spelling, ascii_slices, groups);
    }
    for (int length = 1; length <= LONGEST_SLICED; length++)
        mask_add_all(lexicon->no_longer_than[length], lexicon->no_longer_than[length - 1],
                     lexicon->mask_words);
}

static bool build_tries(struct lexicon *lexicon)
{
    struct buffer groups[GROUP_COUNT] = {0};
    sort_tokens(lexicon, groups);
    bool ok = true;
    for (int group = 0; group < GROUP_COUNT; group++) {
        ok = ok && !groups[group].failed &&
             token_trie_build(&lexicon->tries[group], ELEMENTS(struct spelling, groups[group]),
                              ELEMENT_COUNT(struct spelling, groups[group]));
        lexicon->node_count += lexicon->tries[group].node_count;
        buffer_free(&groups[group]);
    }
    return ok;
}

static bool allocate_masks(struct lexicon *lexicon)
{
    size_t words = lexicon->mask_words;
    size_t count = 2 + COUNT_OF(lexicon->slices) + COUNT_OF(lexicon->no_longer_than);
    uint32_t *mask = lexicon->textual = calloc(count * words, sizeof *mask);
    if (!mask) return false;
    lexicon->opaque = mask += words;
    for (size_t i = 0; i < COUNT_OF(lexicon->slices); i++)
        lexicon->slices[i] = mask += words;
    for (size_t i = 0; i < COUNT_OF(lexicon->no_longer_than); i++)
        lexicon->no_longer_than[i] = mask += words;
    return true;
}

static bool copy_end_tokens(struct lexicon *lexicon, const uint32_t *tokens, uint32_t count)
{
    lexicon->end_tokens = calloc(MAX(count, 1), sizeof *tokens);
    if (!lexicon->end_tokens) return false;
    for (uint32_t i = 0; i < count; i++)
        if (tokens[i] < lexicon->vocab_size)
            lexicon->end_tokens[lexicon->end_token_count++] = tokens[i];
    return true;
}

struct lexicon *lexicon_create(const struct tokenizer *tokenizer, uint32_t vocab_size,
                               const uint32_t *end_tokens, uint32_t end_token_count,
                               struct error *error)
{
    struct lexicon *lexicon = malloc(sizeof *lexicon);
    if (lexicon) {
        *lexicon = (struct lexicon){.tokenizer = tokenizer,
                                    .vocab_size = vocab_size,
                                    .mask_words = token_mask_words(vocab_size)};
        if (copy_end_tokens(lexicon, end_tokens, end_token_count) && allocate_masks(lexicon) &&
            build_tries(lexicon))
            return lexicon;
    }
    lexicon_free(lexicon);
    error_set(error, "out of memory for the tokens' index");
    return NULL;
}

void lexicon_free(struct lexicon *lexicon)
{
    if (!lexicon) return;
    for (int group = 0; group < GROUP_COUNT; group++)
        free(lexicon->tries[group].nodes);
    free(lexicon->end_tokens);
    free(lexicon->textual);
    free(lexicon);
}
