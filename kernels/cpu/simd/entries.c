#include "kernels/cpu/simd/entries.h"

const struct cpu_kernels PER_BUILD(kernels) = {
    .instruction_set = INSTRUCTION_SET,
    .plain_format = PREFERS_INT16 ? WEIGHTS_INT16 : WEIGHTS_BF16,
    .round_to_int16 = PER_BUILD(round_to_int16),
    .store_row = PER_BUILD(store_row),
    .normalise = PER_BUILD(normalise),
    .multiply_panel = PER_BUILD(multiply_panel),
    .attend = PER_BUILD(attend),
    .scan_logits = PER_BUILD(scan_logits),
    .penalise = PER_BUILD(penalise),
    .weigh = PER_BUILD(weigh),
    .tally = PER_BUILD(tally),
    .gather = PER_BUILD(gather),
};
