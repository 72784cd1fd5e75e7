#include "kernels/reference/linear.h"

#include "kernels/dtype.h"
#include "kernels/host/backend.h"

static float weight_at(const struct tensor *weight, size_t index)
{
    static const float magnitudes[] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
    if (!weight->mxfp4_scales)
        return dtype_round(SLUICE_BF16, dtype_load(weight->data, weight->dtype, index));
    uint32_t code = ((const uint8_t *)weight->data)[index / 2] >> index % 2 * 4;
    float magnitude = ldexpf(magnitudes[code & 7], weight->mxfp4_scales[index / MXFP4_GROUP] - 127);
    return code & 8 ? -magnitude : magnitude;
}

static void copy_output(const struct linear *to, size_t output, const struct linear_source *from,
                        size_t row)
{
    for (size_t i = 0; i < to->inputs; i++)
        to->weights[output * to->inputs + i] = weight_at(&from->weight, row * to->inputs + i);
    to->biases[output] = from->bias.data ? dtype_load(from->bias.data, from->bias.dtype, row) : 0;
}

static bool load(struct host_backend *host, struct linear *linear, enum linear_kind kind,
                 const struct linear_source *sources)
{
    *linear = (struct linear){.inputs = sources[0].weight.columns};
    for (uint32_t i = 0; i < linear_source_count(kind); i++)
        linear->outputs += sources[i].weight.rows;
    linear->weights = host_backend_alloc(host, linear->outputs, linear->inputs * sizeof(float));
    linear->biases = host_backend_alloc(host, linear->outputs, sizeof(float));
    if (host->out_of_memory) return false;

    for (uint32_t i = 0, output = 0; i < linear_source_count(kind); i++) {
        for (uint32_t row = 0; row < sources[i].weight.rows; row++, output++) {
            uint32_t separated = row % 2 * (linear->outputs / 2) + row / 2;
            copy_output(linear, kind == LINEAR_INTERLEAVED ? separated : output, &sources[i], row);
        }
    }
    return true;
}

static struct linear *load_each(struct host_backend *host, uint32_t count, enum linear_kind kind,
                                const struct linear_source *sources)
{
    struct linear *linears = host_backend_alloc(host, count, sizeof *linears);
    for (size_t i = 0; linears && i < count; i++)
        if (!load(host, &linears[i], kind, sources + i * linear_source_count(kind))) return NULL;
    return linears;
}

const struct linear *reference_load_linear(struct backend *backend, enum linear_kind kind,
                                           const struct linear_source *sources)
{
    return load_each(host_backend_of(backend), 1, kind, sources);
}

const struct experts *reference_load_experts(struct backend *backend, enum linear_kind kind,
                                             const struct linear_source *sources)
{
    struct host_backend *host = host_backend_of(backend);
    return (const struct experts *)load_each(host, host->shape.experts.count, kind, sources);
}

void reference_multiply(const struct linear *linear, const double *inputs, double *outputs)
{
    for (size_t i = 0; i < linear->outputs; i++) {
        double sum = linear->biases[i];
        for (size_t j = 0; j < linear->inputs; j++)
            sum += linear->weights[i * linear->inputs + j] * inputs[j];
        outputs[i] = sum;
    }
}
