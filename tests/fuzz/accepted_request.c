/* For request_fuzz.c, the linker puts this in place of the engine. It checks each accepted request,
 * and has the dialect spell a reply to it in which the model says the request's cache_salt. */
#include <float.h>
#include <math.h>

#include "server/api/reply.h"
#include "tests/fuzz/fuzz.h"

/* What scheduler/generation.h and kernels/step.h take for granted. */
static void check_generation(const struct generation *generation, const struct engine_info *info)
{
    CHECK(generation->prompt_length > 0);
    CHECK((uint64_t)generation->prompt_length + generation->max_tokens <= info->max_model_len);
    CHECK(generation->top_count <= MIN(MAX_TOP_LOGPROBS, info->vocab_size));
    CHECK(generation->bias_count <= MAX_LOGIT_BIASES);
    CHECK(generation->stop_token_count <= MAX_STOP_TOKENS);
    CHECK(generation->cache_salt.length <= MAX_CACHE_SALT_BYTES);
    for (uint32_t i = 0; i < generation->prompt_length; i++)
        CHECK(generation->prompt[i] < info->vocab_size);
    for (uint32_t i = 0; i < generation->stop_token_count; i++)
        CHECK(generation->stop_tokens[i] < info->vocab_size);
    for (uint32_t i = 0; i < generation->bias_count; i++) {
        struct logit_bias bias = generation->biases[i];
        CHECK(bias.token < info->vocab_size && isfinite(bias.bias));
        for (uint32_t earlier = 0; earlier < i; earlier++)
            CHECK(generation->biases[earlier].token != bias.token);
    }
    const struct sampling *sampling = &generation->sampling;
    CHECK(sampling->temperature == 0 || isnormal(sampling->temperature));
    CHECK(sampling->temperature >= 0 && sampling->repetition_penalty >= FLT_MIN);
    CHECK(sampling->top_p >= 0 && sampling->top_p <= 1);
    CHECK(sampling->min_p >= 0 && sampling->min_p <= 1);
}

/* A token is a key of top_logprobs, and may be NUL, which only jansson minds. */
static void check_is_json(struct text text)
{
    json_error_t fault;
    json_t *value =
        json_loadb(text.data, text.length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &fault);
    CHECK(value ? json_is_object(value) : json_error_code(&fault) == json_error_null_byte_in_key);
    json_decref(value);
}

static void check_is_stream(struct text stream)
{
    struct text field = text_of("data: ");
    for (size_t start = 0; start < stream.length;) {
        const char *end = memchr(stream.data + start, '\n', stream.length - start);
        CHECK(end);
        struct text line = {stream.data + start, end - stream.data - start};
        if (!text_starts_with(line, field))
            CHECK(line.length == 0 || text_starts_with(line, text_of("event: ")));
        else if (!text_equal(line, text_of("data: [DONE]")))
            check_is_json((struct text){line.data + field.length, line.length - field.length});
        start += line.length + 1;
    }
}

/* The engine's event for the token at `index` of a script that ends in an end token. */
static struct generation_event event_at(const struct buffer *script, uint32_t index,
                                        uint32_t max_tokens)
{
    if (max_tokens == 0)
        return (struct generation_event){.kind = EVENT_FINISH, .finish = FINISH_LENGTH};
    struct generation_event event = {.kind = EVENT_TOKEN};
    event.result.chosen.token = ((const uint32_t *)script->data)[index];
    for (uint32_t rank = 0; rank < MAX_TOP_LOGPROBS; rank++)
        event.result.top[rank] = (struct token_logprob){.token = rank, .logprob = -(float)rank};
    if (index + 1 == max_tokens) event.finish = FINISH_LENGTH;
    if (index + 1 == script->length / sizeof(uint32_t)) event.finish = FINISH_STOP;
    return event;
}

static void check_reply(const struct dialect *dialect, const struct request *request,
                        const struct served_model *model)
{
    struct buffer script = {0}, out = {0};
    CHECK(tokenizer_encode(model->tokenizer, buffer_text(&request->cache_salt), false, &script,
                           &(struct error){0}));
    buffer_append(&script, model->end_tokens.data, sizeof(uint32_t));
    struct output output;
    struct writer *writer = dialect->open(request, model, "id");
    CHECK(writer && output_init(&output, request, model, 0));
    struct usage usage = {.prompt_tokens = request->prompt_tokens};
    for (struct output_event spelled = {0}; spelled.finish == FINISH_NONE;) {
        struct generation_event event =
            event_at(&script, usage.completion_tokens++, request->max_tokens);
        spelled = output_next(&output, &event);
        dialect->write_event(writer, &spelled, &usage, &out);
    }
    dialect->write_end(writer, &usage, &out);
    CHECK(!out.failed && !output_ran_out_of_memory(&output));
    (request->stream ? check_is_stream : check_is_json)(buffer_text(&out));
    dialect->close(writer);
    output_free(&output);
    buffer_free(&script);
    buffer_free(&out);
}

__typeof__(replies_start) check_request __asm__("__wrap_replies_start");
void check_request(struct replies *replies, const struct dialect *dialect, struct call *call,
                   struct request *request)
{
    const struct served_model *model = replies->model;
    uint32_t count = request_choice_count(request);
    CHECK(count > 0 && count <= model->settings->limits.max_choices);
    for (uint32_t choice = 0; choice < count; choice += request->choices_per_prompt) {
        struct generation generation = request_generation(request, model, choice);
        check_generation(&generation, model->info);
    }
    if (count == 1 && !request->echo && !request->grammar) check_reply(dialect, request, model);
    call_respond(call, 200, &(struct buffer){0});
}
