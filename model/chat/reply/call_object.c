#include "model/chat/reply/call_object.h"

#include <ctype.h>

static struct text last_string(const struct call_object *object)
{
    return (struct text){object->source.data + object->string_start,
                         object->source.length - object->string_start};
}

/* These three are false if the object turns out to be no call. */

static bool read_key(struct call_object *object)
{
    struct text key = last_string(object);
    bool is_arguments =
        text_equal(key, text_of("\"arguments\"")) || text_equal(key, text_of("\"parameters\""));
    bool is_name = text_equal(key, text_of("\"name\""));
    object->next_member = is_name ? MEMBER_NAME : is_arguments ? MEMBER_ARGUMENTS : MEMBER_OTHER;
    if (is_name) return object->draft.name.length == 0;
    if (!is_arguments)
        return text_equal(key, text_of("\"type\"")) || text_equal(key, text_of("\"id\""));
    bool is_first = !object->has_arguments;
    object->has_arguments = true;
    return is_first;
}

static bool read_name(struct call_object *object)
{
    struct text source = last_string(object);
    json_t *name = json_loadb(source.data, source.length, JSON_DECODE_ANY, NULL);
    bool is_name = json_string_length(name) > 0 && object->draft.name.length == 0 &&
                   (!object->known_names ||
                    json_object_get(object->known_names, json_string_value(name)) != NULL);
    if (is_name) buffer_append_text(&object->draft.name, text_of(json_string_value(name)));
    json_decref(name);
    return is_name;
}

static bool read_string_byte(struct call_object *object, char byte)
{
    object->is_in_string = object->is_escaped || byte != '"';
    object->is_escaped = !object->is_escaped && byte == '\\';
    if (object->is_in_string || object->depth > 1 || object->draft.is_released) return true;
    if (object->member == MEMBER_KEY) return read_key(object);
    return object->member != MEMBER_NAME || read_name(object);
}

/* With nothing to mark it, {"name": "clock"} is more likely an answer. */
static bool may_be_a_call(const struct call_object *object)
{
    return object->has_arguments || !object->known_names;
}

static enum call_progress finish(struct call_object *object, struct pieces *out)
{
    return may_be_a_call(object) && call_draft_complete(&object->draft, out) ? CALL_FINISHED
                                                                             : CALL_MALFORMED;
}

/* Whether a byte outside strings belongs to the object's own frame, and so to no value. */
static bool read_frame_byte(struct call_object *object, char byte)
{
    if (object->depth != 1) return false;
    if (byte == ',') object->member = MEMBER_KEY;
    if (byte == ':' && object->member == MEMBER_KEY) {
        object->member = object->next_member;
        object->next_member = MEMBER_OTHER;
        return true;
    }
    return byte == ',' || isspace((unsigned char)byte);
}

enum call_progress call_object_add(struct call_object *object, char byte, struct pieces *out)
{
    buffer_append(&object->source, &byte, 1);
    if (object->source.failed) return CALL_UNFINISHED;
    if (object->is_in_string) {
        if (!read_string_byte(object, byte)) return CALL_MALFORMED;
    } else if (object->depth == 0) {
        object->depth = 1;
        return byte == '{' ? CALL_UNFINISHED : CALL_MALFORMED;
    } else if (read_frame_byte(object, byte)) {
        return CALL_UNFINISHED;
    } else if (byte == '"') {
        object->is_in_string = true;
        object->string_start = object->source.length - 1;
    } else if (byte == '}' || byte == ']') {
        if (--object->depth == 0) return finish(object, out);
    } else if (object->member == MEMBER_KEY && !object->draft.is_released) {
        return CALL_MALFORMED;
    } else if (byte == '{' || byte == '[') {
        object->depth++;
    }
    if (object->member == MEMBER_ARGUMENTS) call_draft_add_argument_byte(&object->draft, byte, out);
    return CALL_UNFINISHED;
}

enum call_progress call_object_end(struct call_object *object, bool is_cut, struct pieces *out)
{
    if (is_cut)
        return may_be_a_call(object) && call_draft_cut(&object->draft, out) ? CALL_FINISHED
                                                                            : CALL_MALFORMED;
    return object->draft.is_released ? finish(object, out) : CALL_MALFORMED;
}

void call_object_free(struct call_object *object)
{
    call_draft_free(&object->draft);
    buffer_free(&object->source);
    *object = (struct call_object){.known_names = object->known_names};
}
