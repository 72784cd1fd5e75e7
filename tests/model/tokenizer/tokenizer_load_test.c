#include <stdlib.h>

#include "tests/model/tokenizer/fixtures.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

/* JSON in this file is written with single quotes. */
#define SMALLEST                                                                                   \
    "{'pre_tokenizer': {'type': 'ByteLevel'}, 'decoder': {'type': 'ByteLevel'},"                   \
    " 'added_tokens': [{'content': '<e>', 'special': true}],"                                      \
    " 'model': {'type': 'BPE', 'vocab': {'a': 0, 'b': 1, 'ab': 2}, 'merges': ['a b']}}"
#define STEPS(steps) "{'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [" steps "]}}"
#define PATTERN(regex)                                                                             \
    STEPS("{'type': 'Split', 'behavior': 'Isolated', 'pattern': {'Regex': '" regex "'}},"          \
          "{'type': 'ByteLevel'}")
#define DECODERS(steps) "{'decoder': {'type': 'Sequence', 'decoders': [" steps "]}}"
#define STRIP "{'type': 'Strip', 'content': ' ', 'start': 1"
#define CHARACTERS "'pre_tokenizer': null, 'decoder': {'type': 'Fuse'}"
#define TEMPLATE(items)                                                                            \
    "{'post_processor': {'type': 'TemplateProcessing', 'single': [" items "],"                     \
    " 'special_tokens': {'far': {'ids': [4]}}}}"

static json_t *parse(const char *single_quoted)
{
    char *text = strdup(single_quoted);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    free(text);
    assert_non_null(value);
    return value;
}

/* Takes over `root`. */
static struct tokenizer *load_json(const char *folder, json_t *root, struct error *error)
{
    char *text = json_dumps(root, 0);
    file_write_string(folder, "tokenizer.json", text);
    free(text);
    json_decref(root);
    return tokenizer_load(folder, error);
}

static struct tokenizer *load_changed(const char *folder, const char *changes, struct error *error)
{
    json_t *root = parse(SMALLEST), *patch = parse(changes);
    json_object_update_recursive(root, patch);
    json_decref(patch);
    return load_json(folder, root, error);
}

static void assert_says(const struct error *error, const char *part)
{
    if (!strstr(error->message, part)) fail_msg("\"%s\" lacks \"%s\"", error->message, part);
}

static const char *const REFUSALS[][2] = {
    {"{'normalizer': {'type': 'NFKC'}}", "normalizer: type \"NFKC\""},
    {"{'normalizer': {'type': 'Replace', 'pattern': {'Regex': ' +'}}}",
     "Replace is supported only"},
    {"{'normalizer': {'type': 'Replace', 'pattern': {'String': ' '}, 'content': ''}}",
     "its content"},
    {"{'normalizer': {'type': 'Replace', 'pattern': {'String': 'ab'}}}", "of one character"},
    {"{'normalizer': {'type': 'Prepend', 'prepend': 'ab'}}", "normalizer: Prepend"},
    {"{'pre_tokenizer': {'type': 'Whitespace'}}", "pre_tokenizer: type \"Whitespace\""},
    {"{'pre_tokenizer': {'type': 'Metaspace'}}", "its replacement"},
    {"{'pre_tokenizer': {'type': 'Metaspace', 'prepend_scheme': 'last'}}", "prepend_scheme must"},
    {"{'pre_tokenizer': {'type': 'Metaspace', 'add_prefix_space': false}}", "contradicts"},
    {STEPS("{'type': 'Digits'}, {'type': 'Metaspace'}"), "Metaspace after"},
    {"{'pre_tokenizer': null}", "ByteLevel must be in both"},
    {"{'pre_tokenizer': {'add_prefix_space': true}}", "add_prefix_space"},
    {STEPS("{'type': 'ByteLevel'}, {'type': 'Digits'}"), "after ByteLevel"},
    {STEPS("{'type': 'Split', 'behavior': 'Contiguous'}"), "\"Contiguous\""},
    {STEPS("{'type': 'Split', 'behavior': 'Isolated', 'pattern': {}}"), "a Regex"},
    {STEPS("{'type': 'Split', 'behavior': 'MergedWithNext', 'invert': true}"), "invert true"},
    {PATTERN("(a"), "pattern is not valid"},
    {PATTERN("[a-z&&[^b]]"), "at \"&&"},
    {PATTERN("\\\\p{Han}"), "at \"\\p{Han}"},
    {PATTERN("a\\\\h"), "at \"\\h"},
    {PATTERN("a{1,3}+"), "at \"{1,3}+"},
    {PATTERN("(?m:.)"), "at \"(?m"},
    {PATTERN("a\\\\"), "at \"\\"},
    {"{'decoder': {'type': 'WordPiece'}}", "decoder: type \"WordPiece\""},
    {"{'decoder': {'type': 'ByteFallback'}}", "ByteLevel must be in both"},
    {"{'decoder': null}", "decoder: a file without"},
    {DECODERS("{'type': 'Fuse'}, {'type': 'ByteFallback'}"), "ByteFallback is not supported in"},
    {DECODERS("{'type': 'ByteLevel'}, {'type': 'Fuse'}"), "Fuse is not supported in"},
    {DECODERS(STRIP "}"), "only after Fuse"},
    {DECODERS("{'type': 'Fuse'}," STRIP ", 'stop': 1}"), "one leading space"},
    {"{" CHARACTERS ", 'model': {'unk_token': '?'}}", "unk_token \"?\""},
    {"{'model': {'type': 'Unigram'}}", "model: type \"Unigram\""},
    {"{'model': {'dropout': 0.1}}", "model: dropout"},
    {"{'model': {'byte_fallback': true}}", "model: byte_fallback"},
    {"{'model': {'unk_token': 'a'}}", "model: unk_token"},
    {"{'model': {'end_of_word_suffix': '</w>'}}", "model: end_of_word_suffix"},
    {"{'model': {'vocab': {'c': -1}}}", "the id of \"c\""},
    {"{'model': {'vocab': {'c': 4294967296}}}", "the id of \"c\""},
    {"{'model': {'vocab': {'c': 1}}}", "id 1 is used twice"},
    {"{'model': {'vocab': {'c': 4}}}", "id 4 already belongs"},
    {"{'model': {'merges': ['a b', ['b', 'a']]}}", "merges[1]"},
    {"{'model': {'merges': ['ab']}}", "merges[0]"},
    {"{'added_tokens': [{'content': 'x', 'single_word': true}]}", "entry 0: single_word"},
    {"{'added_tokens': [{'content': ''}]}", "added_tokens: entry 0: content"},
    {"{'post_processor': {'type': 'BertProcessing'}}", "post_processor: type \"BertProcessing\""},
    {TEMPLATE("{'SpecialToken': {'id': 'far'}}, {'Sequence': {}}"), "not in the vocabulary"},
    {TEMPLATE("{'Sequence': {}}, {'Sequence': {}}"), "the text once"},
};

static void a_refusal_names_the_file_and_the_component(void **state)
{
    for (size_t i = 0; i < COUNT_OF(REFUSALS); i++) {
        struct error error;
        if (load_changed(*state, REFUSALS[i][0], &error)) fail_msg("%s loaded", REFUSALS[i][0]);
        assert_says(&error, "/tokenizer.json: ");
        assert_says(&error, REFUSALS[i][1]);
    }
}

static void a_missing_or_cut_file_is_named(void **state)
{
    struct error error;
    assert_null(tokenizer_load(*state, &error));
    assert_says(&error, "/tokenizer.json: No such file");
    file_write_string(*state, "tokenizer.json", "{\"model\": {");
    assert_null(tokenizer_load(*state, &error));
    assert_says(&error, "/tokenizer.json: not valid JSON");
}

/* UINT32_MAX if the tokenizer has none. */
static uint32_t load_eos(const char *folder)
{
    struct error error;
    struct tokenizer *tokenizer = load_changed(folder, "{}", &error);
    assert_non_null(tokenizer);
    uint32_t id;
    bool has_eos = tokenizer_eos(tokenizer, &id);
    tokenizer_free(tokenizer);
    return has_eos ? id : UINT32_MAX;
}

static void the_end_token_comes_from_tokenizer_config(void **state)
{
    assert_int_equal(load_eos(*state), UINT32_MAX);
    file_write_string(*state, "tokenizer_config.json", "{\"eos_token\": null}");
    assert_int_equal(load_eos(*state), UINT32_MAX);
    file_write_string(*state, "tokenizer_config.json", "{\"eos_token\": \"<e>\"}");
    assert_int_equal(load_eos(*state), 3);
    file_write_string(*state, "tokenizer_config.json", "{\"eos_token\": {\"content\": \"ab\"}}");
    assert_int_equal(load_eos(*state), 2);

    struct error error;
    file_write_string(*state, "tokenizer_config.json", "{\"eos_token\": \"</s>\"}");
    assert_null(tokenizer_load(*state, &error));
    assert_says(&error, "/tokenizer_config.json: eos_token \"</s>\"");
}

static void a_pattern_that_explodes_is_stopped(void **state)
{
    struct error error;
    struct tokenizer *tokenizer = load_changed(*state, PATTERN("(a|aa)+[bc]"), &error);
    assert_non_null(tokenizer);
    char run[100];
    memset(run, 'a', sizeof run);
    struct buffer ids = {0};
    assert_false(tokenizer_encode(tokenizer, (struct text){run, sizeof run}, true, &ids, &error));
    assert_says(&error, "backtracks too much");
    tokenizer_free(tokenizer);
}

/* Token i is the character i + 1, and token count + i joins it to the next. Later pairs merge
 * first, so the last letter of the alphabet decides how all before it pair up. */
static struct tokenizer *load_chain(const char *folder, int count)
{
    json_t *root = parse("{" CHARACTERS ", 'model': {'vocab': {}, 'merges': []}}");
    json_t *model = json_object_get(root, "model"), *vocab = json_object_get(model, "vocab");
    for (int i = 0; i < count; i++) {
        char letter[] = {(char)(1 + i), 0}, next[] = {(char)(*letter + 1), 0};
        json_object_set_new(vocab, letter, json_integer(i));
        if (i + 1 == count) break;
        json_object_set_new(vocab, (char[]){*letter, *next, 0}, json_integer(count + i));
        json_array_insert_new(json_object_get(model, "merges"), 0, json_pack("[ss]", letter, next));
    }
    struct error error;
    struct tokenizer *tokenizer = load_json(folder, root, &error);
    assert_non_null(tokenizer);
    return tokenizer;
}

static void the_end_of_a_long_word_can_change_its_start(void **state)
{
    enum { LETTERS = 127, REPEATS = 3 };
    struct tokenizer *tokenizer = load_chain(*state, LETTERS);
    for (uint32_t length = 1; length <= LETTERS; length++) {
        struct buffer text = {0}, want = {0};
        for (uint32_t i = 0; i < REPEATS * length; i++) {
            uint32_t letter = i % length;
            buffer_append(&text, &(char){(char)(1 + letter)}, 1);
            bool starts_pair = (length - letter) % 2 == 0;
            if (starts_pair || letter == 0)
                buffer_append(&want, &(uint32_t){starts_pair ? LETTERS + letter : 0},
                              sizeof(uint32_t));
        }
        struct buffer ids = encode(tokenizer, buffer_text(&text), false);
        assert_true(text_equal(buffer_text(&ids), buffer_text(&want)));
        buffer_free(&text);
        buffer_free(&want);
        buffer_free(&ids);
    }
    tokenizer_free(tokenizer);
}

static void thousands_of_added_tokens_are_each_found(void **state)
{
    enum { COUNT = 7000, FIRST_ID = 4 };
    json_t *root = parse(SMALLEST);
    struct buffer text = {0};
    for (int i = 0; i < COUNT; i++) {
        size_t start = text.length;
        buffer_printf(&text, "<unused%d", i);
        json_array_append_new(json_object_get(root, "added_tokens"),
                              json_pack("{ss}", "content", text.data + start));
    }
    struct error error;
    struct tokenizer *tokenizer = load_json(*state, root, &error);
    assert_non_null(tokenizer);
    struct buffer ids = encode(tokenizer, buffer_text(&text), false);
    assert_int_equal(ids.length, COUNT * sizeof(uint32_t));
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(((uint32_t *)ids.data)[i], FIRST_ID + i);
    buffer_free(&text);
    buffer_free(&ids);
    tokenizer_free(tokenizer);
}

/* Walks down from `parent` at random, and replaces the value where it stops. */
static void damage(json_t *parent, struct dice *dice)
{
    static const char *const values[] = {"null", "true", "-1", "1e30", "''", "'a'", "[]", "{}"};
    size_t size = json_object_size(parent) + json_array_size(parent);
    size_t index = dice_between(dice, 0, size - 1);
    void *member = json_object_iter(parent);
    for (size_t i = 0; member && i < index; i++)
        member = json_object_iter_next(parent, member);
    json_t *child = member ? json_object_iter_value(member) : json_array_get(parent, index);
    if (json_object_size(child) + json_array_size(child) > 0 && !dice_one_in(dice, 5)) {
        damage(child, dice);
        return;
    }
    json_t *value = parse(values[dice_between(dice, 0, COUNT_OF(values) - 1)]);
    if (member)
        json_object_iter_set_new(parent, member, value);
    else
        json_array_set_new(parent, index, value);
}

static void a_damaged_file_is_refused_or_gives_ids_in_range(void **state)
{
    enum { ROUNDS = 300 };
    static const char *const files[] = {FIXTURES "llama3/tokenizer.json",
                                        FIXTURES "llama2/tokenizer.json",
                                        FIXTURES "metaspace-first/tokenizer.json"};
    struct dice dice = {.seed = 1};
    size_t refused = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        struct error error;
        json_t *root = json_file_read(files[round % COUNT_OF(files)], &error);
        damage(root, &dice);
        struct tokenizer *tokenizer = load_json(*state, root, &error);
        refused += !tokenizer;
        if (!tokenizer) continue;
        struct buffer ids = {0};
        assert_true(tokenizer_encode(tokenizer, text_of(" a <|end|> é 12"), true, &ids, &error));
        for (size_t i = 0; i < ids.length / sizeof(uint32_t); i++)
            assert_true(((uint32_t *)ids.data)[i] < tokenizer_size(tokenizer));
        buffer_free(&ids);
        tokenizer_free(tokenizer);
    }
    assert_in_range(refused, 1, ROUNDS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(a_refusal_names_the_file_and_the_component),
        folder_test(a_missing_or_cut_file_is_named),
        folder_test(the_end_token_comes_from_tokenizer_config),
        folder_test(a_pattern_that_explodes_is_stopped),
        folder_test(the_end_of_a_long_word_can_change_its_start),
        folder_test(thousands_of_added_tokens_are_each_found),
        folder_test(a_damaged_file_is_refused_or_gives_ids_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
