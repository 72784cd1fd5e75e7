#include "model/chat/reply/call_draft.h"

#include <ctype.h>

#include "base/json_parse.h"
#include "base/json_text.h"
#include "model/chat/conversation.h"

static bool has_name(const struct call_draft *draft)
{
    return draft->name.length > 0 && draft->name.length <= MAX_FUNCTION_NAME_BYTES;
}

static bool may_be_a_call(const struct call_draft *draft)
{
    return has_name(draft) && (draft->arguments.length == 0 || draft->arguments.data[0] == '{');
}

static void release(struct call_draft *draft, struct text arguments, struct pieces *out)
{
    if (draft->is_released) return;
    draft->is_released = true;
    pieces_add(out, PIECE_CALL, buffer_text(&draft->name));
    pieces_add(out, PIECE_ARGUMENTS, arguments);
}

void call_draft_add_argument_byte(struct call_draft *draft, char byte, struct pieces *out)
{
    if (draft->arguments.length == 0 && isspace((unsigned char)byte)) return;
    buffer_append(&draft->arguments, &byte, 1);
    if (draft->is_released)
        pieces_add(out, PIECE_ARGUMENTS, (struct text){&byte, 1});
    else if (draft->arguments.length > HELD_ARGUMENT_BYTES && may_be_a_call(draft))
        release(draft, buffer_text(&draft->arguments), out);
}

static bool complete_with(struct call_draft *draft, struct text arguments, struct pieces *out)
{
    json_t *value = json_parse(arguments, &(json_error_t){0});
    bool is_sound = json_is_object(value) && has_name(draft);
    json_decref(value);
    if (!is_sound) return draft->is_released;
    release(draft, arguments, out);
    pieces_add(out, PIECE_CALL_END, text_of(""));
    return true;
}

bool call_draft_complete(struct call_draft *draft, struct pieces *out)
{
    struct text arguments = buffer_text(&draft->arguments);
    if (arguments.length == 0 || text_equal(arguments, text_of("null")))
        return complete_with(draft, text_of("{}"), out);
    if (arguments.data[0] != '"') return complete_with(draft, arguments, out);
    /* Some models copy the API's way, and write the object inside a string. */
    json_t *string = json_parse(arguments, &(json_error_t){0});
    bool is_call = string && complete_with(draft, json_text(string), out);
    json_decref(string);
    return is_call;
}

bool call_draft_cut(struct call_draft *draft, struct pieces *out)
{
    if (may_be_a_call(draft)) release(draft, buffer_text(&draft->arguments), out);
    return draft->is_released;
}

void call_draft_free(struct call_draft *draft)
{
    buffer_free(&draft->name);
    buffer_free(&draft->arguments);
    draft->is_released = false;
}
