#include "server/api/token_json.h"

#include "base/utf8.h"
#include "server/api/json_writer.h"

struct text token_name_bytes(const struct request *request, const struct served_model *model,
                             uint32_t token)
{
    return request->name_tokens_by_id ? text_of("") : served_model_token_bytes(model, token);
}

/* A part of a character is spelled as OpenAI does, "bytes:\xf0\x9f", so that nothing is lost. */
void write_token_name(const struct request *request, const struct served_model *model,
                      uint32_t token, struct buffer *out)
{
    struct text bytes = token_name_bytes(request, model, token);
    if (bytes.length == 0) {
        buffer_printf(out, "\"token_id:%u\"", token);
    } else if (utf8_is_valid(bytes)) {
        write_json_string(out, bytes);
    } else {
        write_json(out, "\"bytes:");
        for (size_t i = 0; i < bytes.length; i++)
            buffer_printf(out, "\\\\x%02x", (unsigned char)bytes.data[i]);
        write_json(out, "\"");
    }
}

/* Leaves the object open. */
static void begin_entry(const struct request *request, const struct served_model *model,
                        struct token_logprob entry, struct buffer *out)
{
    write_json(out, "{\"token\":");
    write_token_name(request, model, entry.token, out);
    write_json(out, ",\"logprob\":");
    write_json_logprob(out, entry.logprob);
    write_json(out, ",\"bytes\":[");
    struct text bytes = served_model_token_bytes(model, entry.token);
    for (size_t i = 0; i < bytes.length; i++) {
        if (i > 0) write_json(out, ",");
        write_json_count(out, (unsigned char)bytes.data[i]);
    }
    write_json(out, "]");
}

void write_token_scores(const struct request *request, const struct served_model *model,
                        const struct token_result *scores, struct buffer *out)
{
    begin_entry(request, model, scores->chosen, out);
    write_json(out, ",\"top_logprobs\":[");
    for (uint32_t i = 0; i < request->top_count; i++) {
        if (i > 0) write_json(out, ",");
        begin_entry(request, model, scores->top[i], out);
        write_json(out, "}");
    }
    write_json(out, "]}");
}
