#include "server/api/constraint.h"

#include "model/chat/reply/outline.h"

static json_t *any_object(void)
{
    return json_pack("{ss}", "type", "object");
}

/* Takes over `schema`, which is NULL if memory ran out. */
static bool adopt(struct answer_format *format, const char *name, json_t *schema,
                  struct refusal *refusal)
{
    const char *earlier = format->field;
    json_decref(format->schema);
    format->schema = schema;
    format->field = name;
    if (earlier) return REFUSE(refusal, name, "give either %s or %s, not both", earlier, name);
    return schema || REFUSE_NO_MEMORY(refusal);
}

/* Takes over `described`, which has a schema. */
static bool adopt_described(struct answer_format *format, const char *name, json_t *described,
                            struct refusal *refusal)
{
    json_decref(format->described);
    format->described = described;
    return adopt(format, name, json_incref(json_object_get(described, "schema")), refusal);
}

/* vLLM also takes a schema written inside a string. */
static bool read_schema(struct answer_format *format, const char *name, const json_t *given,
                        struct refusal *refusal)
{
    if (!asks_for_something(given) && !json_is_object(given)) return true;
    json_t *schema;
    if (!json_is_string(given))
        schema = json_incref((json_t *)given);
    else if (!fields_parse(json_text(given), &schema, refusal))
        return REFUSE(refusal, name, "the string in %s is not a JSON object", name);
    return adopt_described(format, name, json_pack("{so}", "schema", schema), refusal);
}

static bool read_response_format(struct answer_format *format, const json_t *given,
                                 struct refusal *refusal)
{
    static const char NAME[] = "response_format";
    if (!asks_for_something(given) || has_type(given, "text")) return true;
    const json_t *described = has_type(given, "json_schema") ? field(given, "json_schema") : NULL;
    if (!json_is_object(described) && !has_type(given, "json_object"))
        return REFUSE(refusal, NAME,
                      "the type of response_format must be text, json_object, or json_schema with "
                      "an object of that name");
    if (!described) described = given; /* as llama-server takes a schema */
    if (!field(described, "schema")) return adopt(format, NAME, any_object(), refusal);
    return adopt_described(format, NAME, json_incref((json_t *)described), refusal);
}

static bool read_structured_outputs(struct answer_format *format, const json_t *given,
                                    struct refusal *refusal)
{
    static const char NAME[] = "structured_outputs";
    if (!asks_for_something(given)) return true;
    if (!json_is_object(given)) return REFUSE(refusal, NAME, "%s must be an object", NAME);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)given, key, value)
    {
        if (asks_for_something(field(given, key)) && strcmp(key, "json") != 0 &&
            strcmp(key, "json_object") != 0)
            return REFUSE(refusal, NAME, "%s.%.32s is not supported", NAME, key);
    }
    return read_schema(format, NAME, field(given, "json"), refusal) &&
           (!json_is_true(field(given, "json_object")) ||
            adopt(format, NAME, any_object(), refusal));
}

bool read_answer_format(const json_t *body, struct answer_format *format, struct refusal *refusal)
{
    return read_response_format(format, field(body, "response_format"), refusal) &&
           read_structured_outputs(format, field(body, "structured_outputs"), refusal) &&
           read_schema(format, "guided_json", field(body, "guided_json"), refusal) &&
           read_schema(format, "json_schema", field(body, "json_schema"), refusal);
}

void answer_format_free(struct answer_format *format)
{
    json_decref(format->schema);
    json_decref(format->described);
}

bool constrain_reply(struct request *request, const struct answer_format *format,
                     const struct served_model *model, struct refusal *refusal)
{
    struct reply_plan *plan = &request->plan;
    plan->answers_in_json = format->schema != NULL;
    plan->has_grammar = outline_is_needed(plan);
    if (!plan->has_grammar) return true;
    const char *name = format->field ? format->field : "tools";
    if (!require_tokenizer(model, name, refusal)) return false;
    if (request->min_tokens > 0)
        return REFUSE(refusal, "min_tokens", "min_tokens cannot be kept together with %s", name);
    struct outline_fault fault;
    request->grammar = outline_draw(plan, format->schema, model->lexicon, &fault);
    if (!request->grammar) {
        name = fault.is_in_tools ? "tools" : name;
        return REFUSE(refusal, name, "%s: %s", name, fault.error.message);
    }
    /* Nothing else can follow a finished reply, whatever ignore_eos says. */
    return request_stop_at_end_tokens(request, model, refusal);
}
