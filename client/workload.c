#include "client/workload.h"

#include <stdlib.h>

#include "base/random.h"
#include "client/arrivals.h"
#include "client/json_values.h"

#define MAX_WORKLOAD_BYTES 0x1p31
enum { BYTES_PER_TOKEN = 4, BYTES_PER_REQUEST = 256 }; /* at the least, for a quick refusal */

/* Each has its own run of random numbers. */
enum purpose { FOR_TIMES, FOR_PREFIX, FOR_INPUT_LENGTHS, FOR_OUTPUT_LENGTHS, FOR_FIRST_PROMPT };

/* So common that each, with the space before it, is one token in the usual vocabularies. */
/* clang-format off */
static const char *const WORDS[] = {
    "the", "of", "and", "to", "in", "is", "for", "on", "with", "as", "at", "by", "from", "that",
    "this", "it", "time", "year", "day", "way", "man", "world", "life", "hand", "part", "place",
    "work", "case", "point", "home", "water", "name", "good", "new", "first", "last", "long",
    "great", "little", "own", "other", "old", "right", "big", "high", "small", "large", "next",
    "have", "do", "say", "get", "make", "go", "know", "take", "see", "come", "think", "look",
    "want", "give", "use", "find",
};
/* clang-format on */

static uint64_t draw_below(uint64_t key, uint64_t counter, uint64_t limit)
{
    return random_bits(key, counter) % limit;
}

static uint32_t vary_length(const struct workload_recipe *recipe, enum purpose purpose,
                            uint32_t index, uint32_t length)
{
    uint32_t reach = (uint32_t)lround(length * recipe->options->range_ratio);
    uint32_t least = MAX(length - reach, 1), most = length + reach;
    return least + (uint32_t)draw_below(random_bits(recipe->key, purpose), index, most - least + 1);
}

static uint64_t draw_token(const struct workload_recipe *recipe, uint32_t index, uint32_t position,
                           uint64_t limit)
{
    bool is_shared = position < recipe->options->prefix_length;
    uint64_t key = random_bits(recipe->key, is_shared ? FOR_PREFIX : FOR_FIRST_PROMPT + index);
    return draw_below(key, position, limit);
}

static json_t *draw_ids(const struct workload_recipe *recipe, uint32_t index, uint32_t length)
{
    json_t *ids = json_array();
    for (uint32_t i = 0; i < length; i++) {
        uint64_t id = draw_token(recipe, index, i, recipe->options->vocabulary_size);
        if (json_array_append_new(ids, json_integer((json_int_t)id)) == 0) continue;
        json_decref(ids);
        return NULL;
    }
    return ids;
}

static json_t *draw_words(const struct workload_recipe *recipe, uint32_t index, uint32_t length)
{
    struct buffer text = {0};
    for (uint32_t i = 0; i < length; i++) {
        if (i > 0) buffer_append(&text, " ", 1);
        buffer_append_text(&text, text_of(WORDS[draw_token(recipe, index, i, COUNT_OF(WORDS))]));
    }
    json_t *words = text.failed ? NULL : json_stringn(text.data, text.length);
    buffer_free(&text);
    return words;
}

/* A new reference to {"prompt": ..., "max_tokens": N}, as in a dataset. */
static json_t *choose_entry(const struct workload_recipe *recipe, uint32_t index)
{
    const struct bench_options *options = recipe->options;
    if (recipe->dataset) {
        size_t place = (recipe->first_prompt + index) % json_array_size(recipe->dataset);
        return json_incref(json_array_get(recipe->dataset, place));
    }
    uint32_t length = options->prefix_length +
                      vary_length(recipe, FOR_INPUT_LENGTHS, index, options->input_length);
    /* A server that is sent a file's prompts may take no ids in its warm-up. */
    bool wants_words = options->is_chat || options->dataset_path ||
                       strcmp(options->random_prompt_format, "words") == 0;
    json_int_t max_tokens = vary_length(recipe, FOR_OUTPUT_LENGTHS, index, options->output_length);
    return json_pack("{so sI}", "prompt",
                     (wants_words ? draw_words : draw_ids)(recipe, index, length), "max_tokens",
                     max_tokens);
}

static json_t *make_body(const struct workload_recipe *recipe, const json_t *entry)
{
    json_t *prompt = json_object_get(entry, "prompt");
    json_t *max_tokens = json_object_get(entry, "max_tokens");
    if (!recipe->options->is_chat)
        return json_pack("{sO sO sO}", "model", recipe->model, "prompt", prompt, "max_tokens",
                         max_tokens);
    json_t *messages = json_is_array(prompt)
                           ? json_incref(prompt)
                           : json_pack("[{ss sO}]", "role", "user", "content", prompt);
    return json_pack("{sO so sO}", "model", recipe->model, "messages", messages,
                     "max_completion_tokens", max_tokens);
}

static uint32_t count_promised_tokens(const json_t *body)
{
    if (!json_is_true(json_object_get(body, "ignore_eos"))) return 0;
    const json_t *limit = json_object_get(body, "max_completion_tokens");
    return (uint32_t)json_integer_value(limit ? limit : json_object_get(body, "max_tokens"));
}

static bool add_request(struct workload *workload, const struct workload_recipe *recipe,
                        uint32_t index)
{
    json_t *entry = choose_entry(recipe, index);
    json_t *body = make_body(recipe, entry);
    bool is_whole = json_object_update(body, recipe->options->body_fields) == 0;
    char *text = is_whole ? json_dumps(body, JSON_COMPACT) : NULL;
    struct planned_request *request = &workload->requests[index];
    request->input_tokens = (uint32_t)json_array_size(json_object_get(body, "prompt"));
    request->promised_tokens = count_promised_tokens(body);
    json_decref(body);
    json_decref(entry);
    if (!text) return false;

    request->offset = workload->bytes.length;
    target_write_request(recipe->target, recipe->options->endpoint, text_of(text),
                         &workload->bytes);
    request->length = workload->bytes.length - request->offset;
    free(text);
    return !workload->bytes.failed;
}

static bool check_size(double bytes, struct error *error)
{
    return bytes <= MAX_WORKLOAD_BYTES ||
           FAIL(error, "the requests of one run would take over 2 GiB; lower --num-prompts");
}

bool workload_make(struct workload *workload, const struct workload_recipe *recipe,
                   struct error *error)
{
    const struct bench_options *options = recipe->options;
    *workload = (struct workload){.count = recipe->count};
    double tokens = recipe->dataset ? 0 : options->prefix_length + options->input_length;
    if (!check_size((tokens * BYTES_PER_TOKEN + BYTES_PER_REQUEST) * recipe->count, error))
        return false;
    workload->requests = calloc(recipe->count, sizeof *workload->requests);
    workload->due_s = calloc(recipe->count, sizeof *workload->due_s);
    if (!workload->requests || !workload->due_s) return FAIL_NO_MEMORY(error);
    arrivals_plan(workload->due_s, recipe->count, options->request_rate, options->burstiness,
                  random_bits(recipe->key, FOR_TIMES));
    for (uint32_t i = 0; i < recipe->count; i++) {
        if (!add_request(workload, recipe, i)) return FAIL_NO_MEMORY(error);
        if (!check_size((double)workload->bytes.length, error)) return false;
    }
    return true;
}

void workload_free(struct workload *workload)
{
    free(workload->requests);
    free(workload->due_s);
    buffer_free(&workload->bytes);
}

void workload_shuffle(json_t *dataset, uint64_t key)
{
    for (size_t count = json_array_size(dataset); count > 1; count--) {
        size_t chosen = draw_below(key, count, count);
        json_t *last = json_incref(json_array_get(dataset, count - 1));
        json_array_set(dataset, count - 1, json_array_get(dataset, chosen));
        json_array_set_new(dataset, chosen, last);
    }
}
