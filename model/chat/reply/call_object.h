/* Reads {"name": ..., "arguments": ...} a byte at a time, with the members in any order. */
#pragma once

#include <jansson.h>

#include "model/chat/reply/call_draft.h"

enum call_member { MEMBER_KEY, MEMBER_NAME, MEMBER_ARGUMENTS, MEMBER_OTHER };

/* A zeroed one is ready for the opening brace. */
struct call_object {
    /* For a bare call, which must be told from an answer in JSON: an object whose keys are the
     * names that it may have. */
    const json_t *known_names;
    struct call_draft draft;
    struct buffer source; /* every byte so far */
    size_t depth, string_start;
    bool is_in_string, is_escaped, has_arguments;
    enum call_member member, next_member; /* what is being read, and what the last key announced */
};

enum call_progress {
    CALL_UNFINISHED,
    CALL_FINISHED,  /* it has gone to `out` */
    CALL_MALFORMED, /* none of it has */
};

enum call_progress call_object_add(struct call_object *object, char byte, struct pieces *out);
/* Ends an unfinished one. `is_cut` means by the limit on tokens, and not by the model. */
enum call_progress call_object_end(struct call_object *object, bool is_cut, struct pieces *out);
/* Leaves it ready for another call. */
void call_object_free(struct call_object *object);

static inline bool call_object_failed(const struct call_object *object)
{
    return object->source.failed || call_draft_failed(&object->draft);
}
