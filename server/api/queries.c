#include "server/api/queries.h"

#include <inttypes.h>

#include "server/api/chat/chat.h"
#include "server/api/json_writer.h"

bool query_models(const json_t *body, const struct served_model *model, struct buffer *out,
                  struct refusal *refusal)
{
    (void)body, (void)refusal;
    const struct name_list *names = &model->settings->model_names;
    write_json(out, "{\"object\":\"list\",\"data\":[");
    for (uint32_t i = 0; i < names->count; i++) {
        write_json(out, i > 0 ? ",{\"id\":" : "{\"id\":");
        write_json_string(out, names->names[i]);
        buffer_printf(out,
                      ",\"object\":\"model\",\"created\":%" PRIu64
                      ",\"owned_by\":\"sluice\",\"max_model_len\":%u}",
                      model->load_time, model->info->max_model_len);
    }
    write_json(out, "]}");
    return true;
}

static bool tokenize_text(const json_t *body, const struct served_model *model,
                          struct prompt *prompt, struct refusal *refusal)
{
    const json_t *text = field(body, "prompt");
    if (!json_is_string(text)) return REFUSE(refusal, "prompt", "prompt must be a string");
    bool add_special_tokens = true;
    return field_bool(body, "add_special_tokens", &add_special_tokens, refusal) &&
           prompt_tokenize(prompt, model, json_text(text), add_special_tokens, "prompt", refusal);
}

bool query_tokenize(const json_t *body, const struct served_model *model, struct buffer *out,
                    struct refusal *refusal)
{
    struct prompt prompt = {0};
    bool ok = field(body, "messages") ? chat_tokenize(body, model, &prompt, refusal)
                                      : tokenize_text(body, model, &prompt, refusal);
    if (ok) {
        buffer_printf(out, "{\"count\":%u,\"max_model_len\":%u,\"tokens\":", prompt_length(&prompt),
                      model->info->max_model_len);
        write_json_ids(out, prompt_ids(&prompt), prompt_length(&prompt));
        write_json(out, "}");
    }
    prompt_free(&prompt);
    return ok;
}

bool query_detokenize(const json_t *body, const struct served_model *model, struct buffer *out,
                      struct refusal *refusal)
{
    if (!require_tokenizer(model, "tokens", refusal)) return false;
    uint32_t id_count = MAX(model->info->vocab_size, tokenizer_size(model->tokenizer));
    struct prompt prompt = {0};
    bool ok = read_token_ids(field(body, "tokens"), "tokens", id_count, &prompt.ids, refusal) &&
              prompt_detokenize(&prompt, model, "tokens", refusal);
    if (ok) {
        write_json(out, "{\"prompt\":");
        write_json_string(out, buffer_text(&prompt.text));
        write_json(out, "}");
    }
    prompt_free(&prompt);
    return ok;
}

bool query_tokenizer_info(const json_t *body, const struct served_model *model, struct buffer *out,
                          struct refusal *refusal)
{
    (void)body;
    if (!model->tokenizer)
        return REFUSE_WITH(refusal, 404, NULL, NULL, "this model has no tokenizer.json");
    struct text template = chat_format_source(model->chat_format, false);
    json_t *info = json_deep_copy(chat_format_special_tokens(model->chat_format));
    bool ok = put_member(info, "chat_template",
                         template.length > 0 ? json_of_text(template) : json_null(), refusal);
    if (ok) write_json_value(out, info);
    json_decref(info);
    return ok;
}
