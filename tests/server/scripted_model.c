/* The linker puts this between the engine and model_submit(). It makes every reply follow a script,
 * by a bias that no logit can outweigh, so a grammar's mask still has the last word. The script is
 * the file that the variable SCRIPT_FILE names: token ids of 32 bits, read afresh at each step. */
#include <fcntl.h>
#include <unistd.h>

#include "base/check.h"
#include "model/model.h"

#define IRRESISTIBLE_BIAS 1e4f

typedef bool submit_function(struct model *model, const struct step *step, struct error *error);
submit_function real_submit __asm__("__real_model_submit");
submit_function scripted_submit __asm__("__wrap_model_submit");

/* Past the script's end the model is free. */
static bool read_next_token(const struct step_sequence *sequence, uint32_t *token)
{
    const char *path = getenv("SCRIPT_FILE");
    int file = path ? open(path, O_RDONLY) : -1;
    CHECK(file >= 0);
    off_t index = sequence->position + sequence->token_count - sequence->prompt_length;
    bool has_token = pread(file, token, sizeof *token, index * (off_t)sizeof *token) > 0;
    close(file);
    return has_token;
}

bool scripted_submit(struct model *model, const struct step *step, struct error *error)
{
    struct step scripted = *step;
    scripted.outputs = calloc(step->output_count + 1, sizeof *scripted.outputs);
    scripted.biases = calloc(step->output_count + 1, sizeof *scripted.biases);
    CHECK(scripted.outputs && scripted.biases);
    scripted.bias_count = 0;
    for (uint32_t i = 0; i < step->output_count; i++) {
        struct step_output output = step->outputs[i];
        uint32_t token = 0;
        output.first_bias = scripted.bias_count;
        output.bias_count = output.target == TOKEN_TO_SAMPLE &&
                            read_next_token(&step->sequences[output.sequence], &token);
        if (output.bias_count > 0)
            scripted.biases[scripted.bias_count++] = (struct logit_bias){token, IRRESISTIBLE_BIAS};
        scripted.outputs[i] = output;
    }
    bool ok = real_submit(model, &scripted, error);
    free(scripted.outputs);
    free(scripted.biases);
    return ok;
}
