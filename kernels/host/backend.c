#include "kernels/host/backend.h"

#include "base/check.h"
#include "kernels/dtype.h"
#include "kernels/host/memory.h"

/* Room for the partials of a context of a few hundred thousand keys. Touched only as it is used. */
enum { ATTENTION_SCRATCH_BYTES = 16 << 20 };

void *host_backend_alloc(struct host_backend *host, size_t count, size_t element_bytes)
{
    void *memory = host_alloc(host->base.device, count * element_bytes);
    if (memory) buffer_append(&host->allocations, &memory, sizeof memory);
    if (memory && !host->allocations.failed) return memory;
    if (memory) error_set(&host->base.device->error, "out of memory");
    free(memory);
    host->out_of_memory = true;
    return NULL;
}

static void allocate_tables(struct host_backend *host)
{
    size_t slots = host->limits.max_sequences, rows = host->limits.max_rows;
    host->pages_per_slot = DIVIDE_UP(host->limits.max_context, SLUICE_PAGE_TOKENS);
    host->padded_vocab_size = ROUND_UP(host->shape.vocab_size, HOST_ROW_UNIT);
    host->tables = host_backend_alloc(host, slots * host->pages_per_slot, sizeof(uint32_t));
    host->token_counts =
        host_backend_alloc(host, slots * host->padded_vocab_size, sizeof(uint32_t));
    host->last_sampled = host_backend_alloc(host, slots, sizeof(uint32_t));
    host->sequences = host_backend_alloc(host, slots, sizeof *host->sequences);
    host->tokens = host_backend_alloc(host, rows, sizeof(uint32_t));
    host->positions = host_backend_alloc(host, rows, sizeof(uint32_t));
    host->kv_slots = host_backend_alloc(host, rows, sizeof(uint32_t));
    host->results = host_backend_alloc(host, rows, sizeof *host->results);
}

bool host_backend_init(struct host_backend *host, const struct backend_ops *ops,
                       struct sluice_device *device, const struct backend_options *options)
{
    const struct backend_shape *shape = &options->shape;
    host->base = (struct backend){.ops = ops, .device = device, .max_steps_in_flight = 1};
    host->shape = *shape;
    host->limits = options->limits;
    host->format = (struct sluice_kv_format){shape->kv_heads, shape->head_size, SLUICE_BF16};
    host->base.page_bytes = device->ops->page_bytes(&host->format) * shape->layer_count;

    allocate_tables(host);
    float *frequencies = host_backend_alloc(host, shape->head_size / 2, sizeof(float));
    if (host->out_of_memory) return false;
    memcpy(frequencies, shape->rope_frequencies, shape->head_size / 2 * sizeof(float));
    host->shape.rope_frequencies = frequencies;

    struct sluice_plan_options plan_options = {
        .format = host->format,
        .query_heads = shape->query_heads,
        .max_sequences = host->limits.max_sequences,
        .max_rows = host->limits.max_rows,
        .scratch_bytes = ATTENTION_SCRATCH_BYTES,
    };
    host->plan = device->ops->plan_create(device, &plan_options);
    return host->plan != NULL;
}

void host_backend_destroy(struct backend *backend)
{
    struct host_backend *host = host_backend_of(backend);
    if (host->plan) backend->device->ops->plan_destroy(host->plan);
    void **allocations = (void **)host->allocations.data;
    for (size_t i = 0; i < host->allocations.length / sizeof *allocations; i++)
        host_free(backend->device, allocations[i]);
    buffer_free(&host->allocations);
    free(host);
}

const struct norm *host_backend_load_norm(struct backend *backend, const struct tensor *gain)
{
    struct host_backend *host = host_backend_of(backend);
    uint32_t width = host->shape.hidden_size, padded_width = ROUND_UP(width, HOST_ROW_UNIT);
    float *gains = host_backend_alloc(host, padded_width, sizeof(float));
    for (uint32_t i = 0; gains && i < padded_width; i++)
        gains[i] = i < width ? dtype_load(gain->data, gain->dtype, i) : 0;
    return (const struct norm *)gains;
}

bool host_backend_create_pool(struct backend *backend, uint32_t page_count)
{
    struct host_backend *host = host_backend_of(backend);
    host->pool = host_backend_alloc(host, page_count, backend->page_bytes);
    return host->pool != NULL;
}

struct sluice_pages host_backend_pages(const struct host_backend *host, uint32_t layer)
{
    size_t layer_bytes = host->base.page_bytes / host->shape.layer_count;
    return (struct sluice_pages){host->pool + layer * layer_bytes, host->base.page_bytes};
}

static uint32_t *counts_of_slot(const struct host_backend *host, uint32_t slot)
{
    return host->token_counts + (size_t)slot * host->padded_vocab_size;
}

const uint32_t *host_backend_counts(const struct host_backend *host,
                                    const struct step_output *output)
{
    const struct step_sequence *sequence = &host->step->sequences[output->sequence];
    CHECK(sequence->counts_tokens);
    return counts_of_slot(host, sequence->slot);
}

static void count_tokens(struct host_backend *host, const struct step_sequence *sequence,
                         const uint32_t *tokens)
{
    uint32_t *counts = counts_of_slot(host, sequence->slot);
    if (sequence->position == 0) memset(counts, 0, host->padded_vocab_size * sizeof *counts);
    for (uint32_t i = 0; i < sequence->token_count; i++) {
        if (sequence->position + i < sequence->prompt_length)
            counts[tokens[i]] |= COUNT_IN_PROMPT;
        else
            counts[tokens[i]]++;
    }
}

static void spell_out_rows(struct host_backend *host, const struct step_sequence *sequence,
                           uint32_t first_row)
{
    const uint32_t *table = host->tables + (size_t)sequence->slot * host->pages_per_slot;
    for (uint32_t i = 0; i < sequence->token_count; i++) {
        uint32_t row = first_row + i, position = sequence->position + i;
        uint32_t token = host->step->tokens[row];
        host->tokens[row] =
            token == TOKEN_LAST_SAMPLED ? host->last_sampled[sequence->slot] : token;
        CHECK(host->tokens[row] < host->shape.vocab_size && position < host->limits.max_context);
        host->positions[row] = position;
        host->kv_slots[row] = table[position / SLUICE_PAGE_TOKENS] * SLUICE_PAGE_TOKENS +
                              position % SLUICE_PAGE_TOKENS;
    }
    if (sequence->counts_tokens) count_tokens(host, sequence, host->tokens + first_row);
}

static void begin_step(struct host_backend *host, const struct step *step)
{
    CHECK(step->sequence_count <= host->limits.max_sequences);
    CHECK(step->row_count <= host->limits.max_rows);
    host->step = step;
    for (uint32_t i = 0; i < step->page_update_count; i++) {
        const struct page_update *update = &step->page_updates[i];
        host->tables[(size_t)update->slot * host->pages_per_slot + update->index] = update->page;
    }
    for (uint32_t i = 0, row = 0; i < step->sequence_count; i++) {
        const struct step_sequence *sequence = &step->sequences[i];
        spell_out_rows(host, sequence, row);
        row += sequence->token_count;
        host->sequences[i] = (struct sluice_sequence){
            .query_count = sequence->token_count,
            .first_position = (int32_t)sequence->position,
            .key_count = sequence->position + sequence->token_count,
            .table_offset = sequence->slot * host->pages_per_slot,
        };
    }
    struct sluice_batch batch = {host->sequences, step->sequence_count, SLUICE_UNLIMITED, 0, 0};
    CHECK(host->base.device->ops->plan_set(host->plan, &batch));
}

bool host_backend_submit(struct backend *backend, const struct step *step, forward_pass *forward,
                         const void *model)
{
    struct host_backend *host = host_backend_of(backend);
    begin_step(host, step);
    forward(backend, model);
    for (uint32_t i = 0; i < step->output_count; i++) {
        if (step->outputs[i].target != TOKEN_TO_SAMPLE) continue;
        uint32_t token = host->results[i].chosen.token;
        uint32_t slot = step->sequences[step->outputs[i].sequence].slot;
        host->last_sampled[slot] = token == TOKEN_INVALID ? 0 : token;
    }
    host->step = NULL;
    return true;
}

const struct token_result *host_backend_wait(struct backend *backend)
{
    return host_backend_of(backend)->results;
}

void host_backend_attend(struct host_backend *host, uint32_t layer, float *queries,
                         size_t query_stride, float *attended, size_t attended_stride)
{
    size_t head_size = host->shape.head_size;
    struct sluice_input input = {
        .queries = {queries, SLUICE_FP32, query_stride, head_size},
        .pages = host_backend_pages(host, layer),
        .tables = host->tables,
        .scale = host->shape.attention_scale,
    };
    struct sluice_output output = {
        .rows = {attended, SLUICE_FP32, attended_stride, head_size},
    };
    CHECK(host->base.device->ops->attend(host->plan, &input, &output));
}
