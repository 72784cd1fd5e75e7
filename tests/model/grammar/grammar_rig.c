#include "tests/model/grammar/grammar_rig.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/support/files.h"

/* Tokens are runs of these, so that many span several pieces of a reply or split a character. */
static const char *const pieces[] = {
    "\"",
    "\"",
    "\",",
    "\":",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    " ",
    " ",
    "\n",
    "  ",
    "\t",
    "\\",
    "\\u",
    "\\n",
    "d83d",
    "dc",
    "00",
    "0",
    "1",
    "25",
    "9",
    "-",
    ".",
    "e",
    "a",
    "b",
    "ab",
    "name",
    "Z",
    "T",
    "_",
    "@",
    "true",
    "null",
    "<",
    "</",
    "end>",
    "é",
    "中",
    "😀",
    "\xe4",
    "\xb8\xad",
    "\xf0\x9f",
    "\xed",
    "\xa0",
    "\xe0",
    "\xc0",
    "\xf4",
    "\x7f",
    "\xe2\x80\xa8",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
};

/* The character that stands for a byte in a byte-level vocabulary. */
static uint32_t stand_in(uint8_t byte)
{
    if (byte <= ' ') return 256 + byte;
    if (byte >= 127 && byte <= 160) return 289 + byte - 127;
    return byte == 173 ? 323 : byte;
}

static void add_token(json_t *vocabulary, struct text bytes)
{
    struct buffer name = {0};
    for (size_t i = 0; i < bytes.length; i++) {
        uint32_t code = stand_in(bytes.data[i]);
        if (code < 0x80)
            buffer_printf(&name, "%c", code);
        else
            buffer_printf(&name, "%c%c", 0xc0 | code >> 6, 0x80 | (code & 0x3f));
    }
    if (!json_object_get(vocabulary, name.data))
        json_object_set_new(vocabulary, name.data,
                            json_integer((json_int_t)json_object_size(vocabulary)));
    buffer_free(&name);
}

static json_t *make_vocabulary(void)
{
    json_t *vocabulary = json_object();
    for (int byte = 0; byte <= UINT8_MAX; byte++)
        add_token(vocabulary, (struct text){&(char){(char)byte}, 1});
    struct dice dice = {.seed = 1};
    while (json_object_size(vocabulary) < TOKEN_THINK_END) {
        struct buffer bytes = {0};
        for (uint32_t count = dice_between(&dice, 1, 4); count > 0; count--)
            buffer_printf(&bytes, "%s", pieces[dice_between(&dice, 0, COUNT_OF(pieces) - 1)]);
        add_token(vocabulary, buffer_text(&bytes));
        buffer_free(&bytes);
    }
    return vocabulary;
}

static json_t *added_token(int id, const char *content, bool is_special)
{
    return json_pack("{si ss sb sb}", "id", id, "content", content, "special", is_special,
                     "normalized", false);
}

int rig_setup(void **state)
{
    json_t *file = json_pack("{s[ooo] s{ss sb} s{ss} s{ss so s[]}}", "added_tokens",
                             added_token(TOKEN_THINK_END, "</think>", false),
                             added_token(TOKEN_SPECIAL, "<|special|>", true),
                             added_token(TOKEN_END, "<|end|>", true), "pre_tokenizer", "type",
                             "ByteLevel", "add_prefix_space", false, "decoder", "type", "ByteLevel",
                             "model", "type", "BPE", "vocab", make_vocabulary(), "merges");
    char *text = json_dumps(file, 0);
    void *folder;
    folder_setup(&folder);
    file_write_string(folder, "tokenizer.json", text);
    struct error error;
    struct rig *rig = *state = calloc(1, sizeof *rig);
    rig->tokenizer = tokenizer_load(folder, &error);
    if (rig->tokenizer)
        rig->lexicon =
            lexicon_create(rig->tokenizer, RIG_VOCAB_SIZE, (uint32_t[]){TOKEN_END}, 1, &error);
    if (!rig->lexicon) fail_msg("%s", error.message);
    free(text);
    json_decref(file);
    return folder_teardown(&folder);
}

int rig_teardown(void **state)
{
    struct rig *rig = *state;
    lexicon_free(rig->lexicon);
    tokenizer_free(rig->tokenizer);
    free(rig);
    return 0;
}

static char unquoted(char character)
{
    return character == '\'' ? '"' : character;
}

static bool try_add_json(struct grammar_builder *builder, uint32_t from, const char *schema,
                         uint32_t to, struct error *error)
{
    char *text = strdup(schema);
    for (char *at = text; *at; at++)
        *at = unquoted(*at);
    json_error_t fault;
    json_t *parsed = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    free(text);
    if (!parsed) fail_msg("%.200s: %s", schema, fault.text);
    bool ok = grammar_add_json(builder, from, parsed, false, to, error);
    json_decref(parsed);
    return ok;
}

void rig_add_json(struct grammar_builder *builder, uint32_t from, const char *schema, uint32_t to)
{
    struct error error;
    if (!try_add_json(builder, from, schema, to, &error)) fail_msg("%s", error.message);
}

struct grammar *rig_finish(struct grammar_builder *builder, uint32_t end)
{
    struct error error;
    grammar_allow_end(builder, end);
    struct grammar *grammar = grammar_finish(builder, &error);
    if (!grammar) fail_msg("%s", error.message);
    return grammar;
}

struct grammar *rig_try_schema(const struct rig *rig, const char *schema, struct error *error)
{
    struct grammar_builder *builder = grammar_begin(rig->lexicon);
    uint32_t end = grammar_add_point(builder);
    if (try_add_json(builder, GRAMMAR_START, schema, end, error)) return rig_finish(builder, end);
    grammar_abandon(builder);
    return NULL;
}

struct grammar *rig_schema(const struct rig *rig, const char *schema)
{
    struct error error;
    struct grammar *grammar = rig_try_schema(rig, schema, &error);
    if (!grammar) fail_msg("%.200s: %s", schema, error.message);
    return grammar;
}

bool rig_allows(struct matcher *matcher, uint32_t token)
{
    uint32_t mask[RIG_MASK_WORDS];
    assert_int_equal(matcher_mask(matcher, mask), MASK_WRITTEN);
    return mask_has(mask, token);
}

bool rig_feed(struct matcher *matcher, const char *text)
{
    for (; *text; text++) {
        uint8_t byte = unquoted(*text);
        if (!rig_allows(matcher, byte)) return false;
        matcher_advance(matcher, byte);
    }
    return true;
}

bool rig_accepts(struct grammar *grammar, const char *text)
{
    struct matcher *matcher = matcher_create(grammar);
    bool accepts = rig_feed(matcher, text) && rig_allows(matcher, TOKEN_END);
    matcher_free(matcher);
    return accepts;
}
