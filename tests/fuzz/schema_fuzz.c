/* An input is a JSON Schema or, if it is no JSON, a pattern. What compiles is followed at random:
 * no way may end before the reply does, and a whole reply must be JSON. */
#include "base/random.h"
#include "base/token_mask.h"
#include "model/grammar/matcher.h"
#include "tests/fuzz/fuzz.h"

#define TOKENIZER_FOLDER "tests/fixtures/tiny-llama"

enum { VOCAB_SIZE = 315, END_TOKEN = 305, WALKS = 3, LONGEST_WALK = 100 };

/* A larger schema may take more work than a reply is allowed. */
enum { SURELY_LIGHT_BYTES = 400 };

static uint32_t pick_token(const uint32_t *mask, uint64_t bits)
{
    uint32_t allowed[VOCAB_SIZE], count = 0;
    for (uint32_t token = 0; token < VOCAB_SIZE; token++)
        if (mask_has(mask, token)) allowed[count++] = token;
    CHECK(count > 0);
    return allowed[bits % count];
}

static void walk(const struct tokenizer *tokenizer, struct grammar *grammar, uint64_t seed,
                 bool may_get_stuck)
{
    struct matcher *matcher = matcher_create(grammar);
    struct buffer reply = {0};
    uint32_t mask[DIVIDE_UP(VOCAB_SIZE, MASK_WORD_BITS)];
    for (int i = 0; i < LONGEST_WALK; i++) {
        if (matcher_mask(matcher, mask) == MASK_STUCK) {
            CHECK(may_get_stuck);
            break;
        }
        uint32_t token = pick_token(mask, random_bits(seed, i));
        if (token == END_TOKEN) {
            json_error_t fault;
            json_t *value =
                json_loadb(reply.data, reply.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
            CHECK(value || json_error_code(&fault) == json_error_null_byte_in_key);
            json_decref(value);
            break;
        }
        buffer_append_text(&reply, tokenizer_bytes(tokenizer, token));
        matcher_advance(matcher, token);
    }
    buffer_free(&reply);
    matcher_free(matcher);
}

static struct grammar *compile(const struct lexicon *lexicon, const json_t *schema,
                               struct error *error)
{
    struct grammar_builder *builder = grammar_begin(lexicon);
    uint32_t end = grammar_add_point(builder);
    grammar_allow_end(builder, end);
    if (grammar_add_json(builder, GRAMMAR_START, schema, false, end, error))
        return grammar_finish(builder, error);
    grammar_abandon(builder);
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct tokenizer *tokenizer; /* too slow to load each time */
    static struct lexicon *lexicon;
    struct error error = {0};
    if (!tokenizer) {
        CHECK(tokenizer = tokenizer_load(TOKENIZER_FOLDER, &error));
        CHECK(lexicon = lexicon_create(tokenizer, VOCAB_SIZE, (uint32_t[]){END_TOKEN}, 1, &error));
    }
    json_t *schema = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
    if (!schema) schema = json_pack("{ss ss%}", "type", "string", "pattern", data, size);
    if (!schema) return 0;
    struct grammar *grammar = compile(lexicon, schema, &error);
    json_decref(schema);
    if (!grammar) check_error_is_one_line(&error);
    for (int i = 0; grammar && i < WALKS; i++)
        walk(tokenizer, grammar, size * WALKS + i, size > SURELY_LIGHT_BYTES);
    grammar_release(grammar);
    return 0;
}
