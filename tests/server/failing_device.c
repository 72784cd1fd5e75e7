/* The linker puts this between the engine and model_submit(). A prompt that starts with one of two
 * tokens makes the device fail, or hang for ever. */
#include <unistd.h>

#include "model/model.h"

enum { FAILING_TOKEN = 13, HANGING_TOKEN = 14 };

typedef bool submit_function(struct model *model, const struct step *step, struct error *error);
submit_function real_submit __asm__("__real_model_submit");
submit_function failing_submit __asm__("__wrap_model_submit");

static bool has_prompt_that_starts_with(const struct step *step, uint32_t token)
{
    for (uint32_t i = 0, row = 0; i < step->sequence_count; row += step->sequences[i++].token_count)
        if (step->sequences[i].position == 0 && step->tokens[row] == token) return true;
    return false;
}

bool failing_submit(struct model *model, const struct step *step, struct error *error)
{
    if (has_prompt_that_starts_with(step, FAILING_TOKEN))
        return FAIL(error, "the device caught fire");
    while (has_prompt_that_starts_with(step, HANGING_TOKEN))
        pause();
    return real_submit(model, step, error);
}
