/* The linker puts this between the engine and model_wait(): the device fails after some steps. */
#include "model/model.h"

enum { GOOD_STEPS = 50 };

const struct token_result *real_wait(struct model *model,
                                     struct error *error) __asm__("__real_model_wait");
const struct token_result *failing_wait(struct model *model,
                                        struct error *error) __asm__("__wrap_model_wait");

const struct token_result *failing_wait(struct model *model, struct error *error)
{
    static unsigned steps;
    const struct token_result *results = real_wait(model, error);
    if (++steps <= GOOD_STEPS) return results;
    error_set(error, "the device caught fire");
    return NULL;
}
