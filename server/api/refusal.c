#include "server/api/refusal.h"

#include "server/api/json_writer.h"

struct refusal refusal_of(int status, const char *message)
{
    struct refusal refusal = {.status = status};
    error_set(&refusal.error, "%s", message);
    return refusal;
}

static const char *type_of_status(int status)
{
    if (status == 429) return "rate_limit_error";
    return status >= 500 ? "server_error" : "invalid_request_error";
}

static void write_member(struct buffer *out, const char *key, const char *value)
{
    write_json(out, key);
    if (value)
        write_json_string(out, text_of(value));
    else
        write_json(out, "null");
}

void refusal_write(const struct refusal *refusal, struct buffer *out)
{
    write_member(out, "{\"error\":{\"message\":", refusal->error.message);
    write_member(out, ",\"type\":", type_of_status(refusal->status));
    write_member(out, ",\"param\":", refusal->field);
    write_member(out, ",\"code\":", refusal->code);
    write_json(out, "}}");
}
