/* Spells refusals as Anthropic's error object. */
#include <inttypes.h>

#include "server/api/json_writer.h"
#include "server/api/messages/messages.h"

static const char *error_type(int status)
{
    switch (status) {
    case 401:
        return "authentication_error";
    case 403:
        return "permission_error";
    case 404:
        return "not_found_error";
    case 413:
        return "request_too_large";
    case 429:
        return "rate_limit_error";
    case 503:
        return "overloaded_error";
    default:
        return status >= 500 ? "api_error" : "invalid_request_error";
    }
}

/* Anthropic's clients read these words and numbers: they then shorten the conversation, or ask for
 * a shorter reply. */
static void write_overflow(struct overflow overflow, struct buffer *out)
{
    if (overflow.prompt == 0)
        write_json(out, "prompt is too long");
    else if (overflow.prompt >= overflow.context)
        buffer_printf(out, "prompt is too long: %" PRIu64 " tokens > %" PRIu64 " maximum",
                      overflow.prompt, overflow.context - 1);
    else
        buffer_printf(out,
                      "input length and `max_tokens` exceed context limit: %" PRIu64 " + %" PRIu64
                      " > %" PRIu64,
                      overflow.prompt, overflow.reply, overflow.context);
}

void messages_write_refusal(const struct refusal *refusal, struct buffer *out)
{
    buffer_printf(out, "{\"type\":\"error\",\"error\":{\"type\":\"%s\",\"message\":\"",
                  error_type(refusal->status));
    if (refusal->code && strcmp(refusal->code, OVERFLOW_CODE) == 0)
        write_overflow(refusal->overflow, out);
    else
        write_json_characters(out, text_of(refusal->error.message));
    write_json(out, "\"}}");
}
