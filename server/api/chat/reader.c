/* Reads the body of POST /v1/chat/completions. */
#include "server/api/chat/chat.h"
#include "server/api/chat/history.h"
#include "server/api/chat/tools.h"
#include "server/api/constraint.h"

enum {
    LOGPROB_BYTES = 72, /* about how much JSON one takes */
    /* Of a prompt that is only counted, if that is more than the context could hold. */
    MAX_COUNTED_BYTES = 64 << 20,
};

/* A conversation, and what it borrows that the body does not own. */
struct chat {
    struct conversation conversation;
    json_t *messages, *variables;
    struct answer_format format;
    struct marked_text prompt;
};

static void chat_free(struct chat *chat)
{
    json_decref(chat->messages);
    json_decref(chat->variables);
    answer_format_free(&chat->format);
    marked_text_free(&chat->prompt);
}

static bool read_ending(const json_t *body, enum prompt_ending *ending, struct refusal *refusal)
{
    bool continues = false;
    if (!field_bool(body, "continue_final_message", &continues, refusal)) return false;
    bool opens = !continues;
    if (!field_bool(body, "add_generation_prompt", &opens, refusal)) return false;
    *ending = continues ? PROMPT_CONTINUES_LAST_MESSAGE
              : opens   ? PROMPT_OPENS_REPLY
                        : PROMPT_ENDS_AFTER_MESSAGES;
    return !(continues && opens) ||
           REFUSE(refusal, "continue_final_message",
                  "continue_final_message and add_generation_prompt cannot both be true");
}

static bool read_effort(const json_t *body, const char **effort, struct refusal *refusal)
{
    static const char *const EFFORTS[] = {"none", "minimal", "low", "medium",
                                          "high", "xhigh",   "max", NULL};
    const json_t *given = field(body, "reasoning_effort");
    if (!given) given = field(field(body, "reasoning"), "effort");
    *effort = one_of(given, EFFORTS);
    return *effort || !given ||
           REFUSE(refusal, "reasoning_effort",
                  "the effort must be none, minimal, low, medium, high, xhigh or max");
}

/* What a request says wins over the server's defaults. Those are shared between threads, so they
 * are copied. */
static bool read_variables(struct chat *chat, const json_t *body, const struct served_model *model,
                           struct refusal *refusal)
{
    const json_t *given = field(body, "chat_template_kwargs");
    if (given && !json_is_object(given))
        return REFUSE(refusal, "chat_template_kwargs", "chat_template_kwargs must be an object");
    json_t *defaults = model->template_variables;
    chat->variables = defaults ? json_deep_copy(defaults) : json_object();
    if (chat->conversation.reasoning_effort) {
        json_object_del(chat->variables, "reasoning_effort");
        json_object_del(chat->variables, "enable_thinking");
    }
    return (chat->variables &&
            (!given || json_object_update(chat->variables, (json_t *)given) == 0)) ||
           REFUSE_NO_MEMORY(refusal);
}

static bool read_chat(struct chat *chat, struct reply_plan *plan, const json_t *body,
                      const struct served_model *model, struct refusal *refusal)
{
    struct conversation *conversation = &chat->conversation;
    if (!require_tokenizer(model, "messages", refusal) ||
        !read_history(body, &chat->messages, refusal) ||
        !read_tools(body, plan, &conversation->tools, refusal) ||
        !read_answer_format(body, &chat->format, refusal) ||
        !read_ending(body, &conversation->ending, refusal) ||
        !read_effort(body, &conversation->reasoning_effort, refusal) ||
        !read_variables(chat, body, model, refusal))
        return false;
    conversation->messages = chat->messages;
    conversation->answer_format = chat->format.described;
    conversation->template_variables = chat->variables;
    conversation->now = time(NULL);
    return true;
}

static bool render(struct chat *chat, const struct served_model *model, size_t max_bytes,
                   struct refusal *refusal)
{
    struct error error;
    enum render_result result = chat_format_render(model->chat_format, &chat->conversation,
                                                   max_bytes, &chat->prompt, &error);
    if (result == RENDER_NO_MEMORY) return REFUSE_NO_MEMORY(refusal);
    if (result == RENDER_TOO_LONG) return refuse_long_text(model, max_bytes, "messages", refusal);
    return result == RENDER_OK || REFUSE(refusal, "messages", "%s", error.message);
}

static bool read_logprobs(struct request *request, const json_t *body,
                          const struct served_model *model, struct refusal *refusal)
{
    if (!field_bool(body, "logprobs", &request->wants_logprobs, refusal) ||
        !request_read_top_count(request, body, "top_logprobs", model, refusal))
        return false;
    return request->wants_logprobs || request->top_count == 0 ||
           REFUSE(refusal, "top_logprobs", "top_logprobs needs logprobs to be true");
}

static bool plan_reply(struct request *request, const struct chat *chat,
                       const struct served_model *model, struct refusal *refusal)
{
    bool continues = chat->conversation.ending == PROMPT_CONTINUES_LAST_MESSAGE;
    request->plan.form = &model->reply_form;
    request->plan.start = reply_start_after(&model->reply_form, &chat->prompt, continues);
    if (!constrain_reply(request, &chat->format, model, refusal)) return false;
    return !request->grammar || chat->conversation.ending == PROMPT_OPENS_REPLY ||
           REFUSE(refusal, continues ? "continue_final_message" : "add_generation_prompt",
                  "a schema or a forced or strict tool needs a reply that starts afresh");
}

bool chat_read(struct request *request, const json_t *body, const struct served_model *model,
               uint64_t random_seed, struct refusal *refusal)
{
    static const char *const UNSUPPORTED[] = {"functions",     "function_call", "audio", "echo",
                                              "chat_template", "documents",     NULL};
    request->max_tokens = model->max_tokens ? model->max_tokens : model->info->max_model_len;
    struct chat chat = {0};
    bool ok = request_read_common(request, body, model, random_seed, refusal) &&
              refuse_fields(body, UNSUPPORTED, refusal) &&
              read_logprobs(request, body, model, refusal) &&
              read_chat(&chat, &request->plan, body, model, refusal) &&
              render(&chat, model, served_model_max_prompt_bytes(model), refusal) &&
              request_add_marked(request, model, &chat.prompt, "messages", refusal) &&
              request_check_reply_size(request, model, LOGPROB_BYTES, refusal) &&
              plan_reply(request, &chat, model, refusal);
    chat_free(&chat);
    return ok;
}

bool chat_tokenize(const json_t *body, const struct served_model *model, struct prompt *prompt,
                   struct refusal *refusal)
{
    struct chat chat = {0};
    struct reply_plan plan = {0};
    bool ok = read_chat(&chat, &plan, body, model, refusal) &&
              render(&chat, model, MAX_COUNTED_BYTES, refusal) &&
              prompt_tokenize_marked(prompt, model, &chat.prompt, "messages", refusal);
    json_decref(plan.functions);
    chat_free(&chat);
    return ok;
}
