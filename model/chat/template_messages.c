#include "model/chat/template_messages.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "base/json_parse.h"
#include "model/chat/message_parts.h"
#include "model/chat/template_turns.h"

enum { SHORT_ID_LENGTH = 9 };

struct rewriting {
    const json_t *messages, *roles;
    unsigned quirks;
    size_t next; /* in `messages` */
    json_t *out;
    struct buffer held; /* the text of turns that wait for a message to carry them */
    bool failed;
};

/* Takes over `value`. Any of the allocations may have failed. */
static void set(struct rewriting *job, json_t *object, const char *key, json_t *value)
{
    job->failed |= json_object_set_new(object, key, value) != 0;
}

/* Adds a message to the output, and returns it borrowed. */
static json_t *emit(struct rewriting *job, const char *role, json_t *content)
{
    json_t *message = json_object();
    set(job, message, "role", json_incref(json_object_get(job->roles, role)));
    set(job, message, "content", content);
    if (json_array_append_new(job->out, message) == 0) return message;
    job->failed = true;
    return NULL;
}

bool template_message_extend(json_t *message, struct text text)
{
    struct buffer joined = {0};
    buffer_append_text(&joined, field_text(message, "content"));
    buffer_append_text(&joined, text);
    bool ok = !joined.failed &&
              json_object_set_new(message, "content", json_of_text(buffer_text(&joined))) == 0;
    buffer_free(&joined);
    return ok;
}

static void hold(struct rewriting *job, struct text text)
{
    if (text.length == 0) return;
    buffer_append_text(&job->held, text_of(PARAGRAPH_BREAK));
    buffer_append_text(&job->held, text);
}

/* What is held, without the break before its first paragraph. */
static json_t *take_held(struct rewriting *job)
{
    buffer_remove_front(&job->held, MIN(job->held.length, strlen(PARAGRAPH_BREAK)));
    json_t *content = json_of_text(buffer_text(&job->held));
    job->held.length = 0;
    return content;
}

/* Whether a user's turn after `message` has to become a part of it. */
static bool takes_user_text(const struct rewriting *job, const json_t *message)
{
    return field_is(message, "role", "user") ||
           (field_is(message, "role", "tool") && job->quirks & QUIRK_NO_USER_AFTER_TOOL);
}

/* Joining the user's turn before it keeps the roles alternating, which some templates demand. */
static void release_held(struct rewriting *job)
{
    if (job->held.length == 0) return;
    json_t *last = last_item(job->out);
    if (takes_user_text(job, last))
        job->failed |= !template_message_extend(last, buffer_text(&job->held));
    else
        emit(job, "user", take_held(job));
    job->held.length = 0;
}

static json_t *call_id(const struct rewriting *job, json_t *id)
{
    struct text text = json_text(id);
    if (!(job->quirks & QUIRK_SHORT_CALL_IDS) || text.length == SHORT_ID_LENGTH)
        return json_of_text(text);
    char digits[sizeof(uint64_t) * 2 + 1];
    snprintf(digits, sizeof digits, "%016" PRIx64, XXH3_64bits(text.data, text.length));
    return json_stringn(digits, SHORT_ID_LENGTH);
}

static json_t *arguments_of(const struct rewriting *job, const json_t *call)
{
    struct text text = call_arguments(call);
    if (job->quirks & QUIRK_ARGUMENTS_AS_TEXT) return json_of_text(text);
    json_t *parsed = json_parse(text, &(json_error_t){0});
    if (json_is_object(parsed)) return parsed;
    json_decref(parsed);
    if (job->quirks & QUIRK_BAD_ARGUMENTS_AS_TEXT) return json_of_text(text);
    return json_pack("{so}", "arguments", json_of_text(text));
}

static void add_calls(struct rewriting *job, json_t *message, const json_t *calls, size_t start,
                      size_t end)
{
    json_t *list = json_array();
    for (size_t i = start; i < end; i++) {
        const json_t *call = json_array_get(calls, i);
        json_t *rewritten = json_pack(
            "{so ss s{so so}}", "id", call_id(job, json_object_get(call, "id")), "type", "function",
            "function", "name", json_of_text(field_text(json_object_get(call, "function"), "name")),
            "arguments", arguments_of(job, call));
        job->failed |= json_array_append_new(list, rewritten) != 0;
    }
    set(job, message, "tool_calls", list);
    if (job->quirks & QUIRK_NULL_BESIDE_CALLS) set(job, message, "content", json_null());
}

/* All but the calls. Keys that the source lacks stay absent, because templates test for them. */
static json_t *emit_copy(struct rewriting *job, const json_t *source)
{
    static const char *const REASONING_KEYS[] = {"reasoning_content", "reasoning", "thinking"};
    const char *role = field_text(source, "role").data;
    if (is_instruction(source) && job->quirks & QUIRK_DEVELOPER_AS_SYSTEM) role = "system";
    json_t *message = emit(job, role, json_incref(json_object_get(source, "content")));
    json_t *name = json_object_get(source, "name"), *id = json_object_get(source, "tool_call_id");
    json_t *reasoning = json_object_get(source, "reasoning_content");
    if (name) set(job, message, "name", json_incref(name));
    if (id) set(job, message, "tool_call_id", call_id(job, id));
    for (size_t i = 0; reasoning && i < COUNT_OF(REASONING_KEYS); i++)
        set(job, message, REASONING_KEYS[i], json_incref(reasoning));
    return message;
}

static void emit_result_if_next(struct rewriting *job, const json_t *call)
{
    const json_t *next = json_array_get(job->messages, job->next);
    if (!json_equal(json_object_get(next, "tool_call_id"), json_object_get(call, "id"))) return;
    emit_copy(job, next);
    job->next++;
}

static void emit_assistant(struct rewriting *job, const json_t *source)
{
    const json_t *calls = json_object_get(source, "tool_calls");
    size_t count = json_array_size(calls);
    size_t first_count = job->quirks & QUIRK_ONE_CALL_A_MESSAGE ? 1 : count;
    json_t *message = emit_copy(job, source);
    if (count > 0 && job->quirks & QUIRK_NULL_BESIDE_CALLS &&
        field_text(source, "content").length > 0)
        message = emit(job, "assistant", json_string(""));
    if (count > 0) add_calls(job, message, calls, 0, first_count);
    for (size_t i = first_count; i < count; i++) {
        emit_result_if_next(job, json_array_get(calls, i - 1));
        add_calls(job, emit(job, "assistant", json_string("")), calls, i, i + 1);
    }
}

static void emit_user(struct rewriting *job, const json_t *source)
{
    if (job->quirks & QUIRK_TURNS_ALTERNATE && takes_user_text(job, last_item(job->out))) {
        hold(job, field_text(source, "content"));
        return;
    }
    json_t *message = emit_copy(job, source);
    if (job->held.length == 0) return;
    hold(job, field_text(source, "content"));
    set(job, message, "content", take_held(job));
}

/* Whether the last message is a user's, and stays so. */
static bool ends_with_user(const struct rewriting *job)
{
    if (!field_is(last_item(job->messages), "role", "user")) return false;
    if (!(job->quirks & QUIRK_TURNS_ALTERNATE)) return true;
    for (size_t i = json_array_size(job->messages); i-- > 0;) {
        const json_t *message = json_array_get(job->messages, i);
        if (!is_instruction(message) && !field_is(message, "role", "user"))
            return !takes_user_text(job, message);
    }
    return true;
}

static void rewrite_opening(struct rewriting *job)
{
    size_t count = count_opening_instructions(job->messages);
    bool as_user =
        job->quirks & QUIRK_OPENING_SYSTEM_AS_USER ||
        (job->quirks & QUIRK_SYSTEM_NEEDS_USER_LAST && !ends_with_user(job)) ||
        (job->quirks & QUIRK_LONE_SYSTEM_AS_USER && count == json_array_size(job->messages));
    bool joins = job->quirks & QUIRK_JOIN_OPENING_SYSTEM;
    for (; job->next < count; job->next++) {
        const json_t *source = json_array_get(job->messages, job->next);
        if (as_user || joins)
            hold(job, field_text(source, "content"));
        else
            emit_copy(job, source);
    }
    if (job->next > 0 && joins && !as_user)
        set(job, emit_copy(job, json_array_get(job->messages, 0)), "content", take_held(job));
    if (job->quirks & QUIRK_TURNS_ALTERNATE &&
        field_is(json_array_get(job->messages, count), "role", "assistant"))
        emit(job, "user", take_held(job));
}

/* Held text waits until after a tool's result, which must follow its call. */
static void rewrite_next(struct rewriting *job)
{
    const json_t *source = json_array_get(job->messages, job->next++);
    if (is_instruction(source) && job->quirks & QUIRK_LATER_SYSTEM_AS_USER) {
        hold(job, field_text(source, "content"));
    } else if (field_is(source, "role", "user")) {
        emit_user(job, source);
    } else if (field_is(source, "role", "assistant")) {
        release_held(job);
        emit_assistant(job, source);
    } else {
        if (is_instruction(source) && job->quirks & QUIRK_TURNS_ALTERNATE) release_held(job);
        emit_copy(job, source);
    }
}

static json_t *rewrite(const json_t *messages, unsigned quirks, const json_t *roles)
{
    struct rewriting job = {
        .messages = messages, .roles = roles, .quirks = quirks, .out = json_array()};
    rewrite_opening(&job);
    while (job.next < json_array_size(messages))
        rewrite_next(&job);
    release_held(&job);
    bool failed = job.failed || job.held.failed;
    buffer_free(&job.held);
    if (!failed) return job.out;
    json_decref(job.out);
    return NULL;
}

json_t *template_messages(const json_t *messages, unsigned quirks, const json_t *roles)
{
    json_t *turns = quirks & (QUIRK_CALLS_AS_TEXT | QUIRK_RESULTS_AS_USER)
                        ? turns_with_tools_as_text(messages, quirks)
                        : json_incref((json_t *)messages);
    if (turns && quirks & QUIRK_TURNS_ALTERNATE) {
        json_t *apart = turns;
        turns = turns_with_replies_joined(apart);
        json_decref(apart);
    }
    json_t *rewritten = turns ? rewrite(turns, quirks, roles) : NULL;
    json_decref(turns);
    return rewritten;
}
