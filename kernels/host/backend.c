#include "kernels/host/backend.h"

#include "base/check.h"
#include "kernels/dtype.h"
#include "kernels/host/memory.h"
#include "kernels/step_attention.h"

/* Room for the partials of long contexts, and of many rows that share a prefix. Touched only as it
 * is used. */
enum { ATTENTION_SCRATCH_BYTES = 64 << 20 };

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
    size_t tables = host->layout.table_count;
    host->tables =
        host_backend_alloc(host, tables * slots * host->pages_per_slot, sizeof(uint32_t));
    host->token_counts =
        host_backend_alloc(host, slots * host->padded_vocab_size, sizeof(uint32_t));
    host->last_sampled = host_backend_alloc(host, slots, sizeof(uint32_t));
    host->sequences = host_backend_alloc(host, slots, sizeof *host->sequences);
    host->tokens = host_backend_alloc(host, rows, sizeof(uint32_t));
    host->positions = host_backend_alloc(host, rows, sizeof(uint32_t));
    host->kv_slots = host_backend_alloc(host, tables * rows, sizeof(uint32_t));
    host->results = host_backend_alloc(host, rows, sizeof *host->results);
}

static bool prepare_layer_kind(struct host_backend *host, enum layer_kind kind)
{
    if (!has_layers(&host->shape, kind)) return true;
    struct rope_table *rope = &host->shape.rope[kind];
    float *frequencies = host_backend_alloc(host, host->shape.head_size / 2, sizeof(float));
    if (!frequencies) return false;
    rope->frequencies =
        memcpy(frequencies, rope->frequencies, host->shape.head_size / 2 * sizeof(float));

    struct sluice_plan_options options = {
        .format = host->format,
        .query_heads = host->shape.query_heads,
        .max_sequences = host->limits.max_sequences,
        .max_rows = host->limits.max_rows,
        .scratch_bytes = ATTENTION_SCRATCH_BYTES,
    };
    host->plans[kind] = host->base.device->ops->plan_create(host->base.device, &options);
    return host->plans[kind] != NULL;
}

bool host_backend_init(struct host_backend *host, const struct backend_ops *ops,
                       struct sluice_device *device, const struct backend_options *options)
{
    const struct backend_shape *shape = &options->shape;
    host->base = (struct backend){.ops = ops, .device = device, .max_steps_in_flight = 1};
    host->shape = *shape;
    host->limits = options->limits;
    host->format = (struct sluice_kv_format){shape->kv_heads, shape->head_size, SLUICE_BF16};
    host->layout = kv_layout_of(shape);
    host->base.page_bytes = device->ops->page_bytes(&host->format) * host->layout.layers_per_page;
    CHECK(!shape->has_fp8_cache);
    allocate_tables(host);
    return !host->out_of_memory && prepare_layer_kind(host, LAYER_FULL) &&
           prepare_layer_kind(host, LAYER_WINDOW);
}

void host_backend_destroy(struct backend *backend)
{
    struct host_backend *host = host_backend_of(backend);
    for (size_t kind = 0; kind < LAYER_KIND_COUNT; kind++)
        if (host->plans[kind]) backend->device->ops->plan_destroy(host->plans[kind]);
    void **allocations = (void **)host->allocations.data;
    for (size_t i = 0; i < host->allocations.length / sizeof *allocations; i++)
        host_free(backend->device, allocations[i]);
    buffer_free(&host->allocations);
    free(host);
}

const struct vector *host_backend_load_vector(struct backend *backend, const struct tensor *values)
{
    uint32_t padded_width = ROUND_UP(values->columns, HOST_ROW_UNIT);
    float *copy = host_backend_alloc(host_backend_of(backend), padded_width, sizeof(float));
    for (uint32_t i = 0; copy && i < padded_width; i++)
        copy[i] = i < values->columns ? dtype_load(values->data, values->dtype, i) : 0;
    return (const struct vector *)copy;
}

bool host_backend_create_pool(struct backend *backend, uint32_t page_count)
{
    struct host_backend *host = host_backend_of(backend);
    host->pool = host_backend_alloc(host, page_count, backend->page_bytes);
    return host->pool != NULL;
}

static struct sluice_pages pages_at(const struct host_backend *host, struct kv_place place)
{
    size_t layer_bytes = host->base.page_bytes / host->layout.layers_per_page;
    return (struct sluice_pages){host->pool + place.layer_in_page * layer_bytes,
                                 host->base.page_bytes};
}

static uint32_t *table_of(const struct host_backend *host, size_t table, size_t slot)
{
    return host->tables + (table * host->limits.max_sequences + slot) * host->pages_per_slot;
}

static uint32_t *kv_slots_of(const struct host_backend *host, size_t table)
{
    return host->kv_slots + table * host->limits.max_rows;
}

struct sluice_kv_write host_backend_kv_write(const struct host_backend *host, uint32_t layer)
{
    struct kv_place place = kv_place_of(&host->shape, layer);
    return (struct sluice_kv_write){
        .format = host->format,
        .pages = pages_at(host, place),
        .row_count = host->step->row_count,
        .slots = kv_slots_of(host, place.table),
    };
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

static void count_token(uint32_t *counts, uint32_t token, bool is_in_prompt)
{
    counts[token] = is_in_prompt ? counts[token] | COUNT_IN_PROMPT : counts[token] + 1;
}

static void count_tokens(struct host_backend *host, const struct step_sequence *sequence,
                         const uint32_t *tokens)
{
    uint32_t *counts = counts_of_slot(host, sequence->slot);
    if (sequence->skipped_tokens) {
        memset(counts, 0, host->padded_vocab_size * sizeof *counts);
        for (uint32_t i = 0; i < sequence->position; i++)
            count_token(counts, sequence->skipped_tokens[i], i < sequence->prompt_length);
    }
    for (uint32_t i = 0; i < sequence->token_count; i++)
        count_token(counts, tokens[i], sequence->position + i < sequence->prompt_length);
}

static void spell_out_rows(struct host_backend *host, const struct step_sequence *sequence,
                           uint32_t first_row)
{
    for (uint32_t i = 0; i < sequence->token_count; i++) {
        uint32_t row = first_row + i, position = sequence->position + i;
        uint32_t token = host->step->tokens[row];
        host->tokens[row] =
            token == TOKEN_LAST_SAMPLED ? host->last_sampled[sequence->slot] : token;
        CHECK(host->tokens[row] < host->shape.vocab_size && position < host->limits.max_context);
        host->positions[row] = position;
        for (uint32_t table = 0; table < host->layout.table_count; table++) {
            uint32_t page = table_of(host, table, sequence->slot)[position / SLUICE_PAGE_TOKENS];
            kv_slots_of(host, table)[row] =
                page * SLUICE_PAGE_TOKENS + position % SLUICE_PAGE_TOKENS;
        }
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
        table_of(host, update->table, update->slot)[update->index] = update->page;
    }
    for (uint32_t i = 0, row = 0; i < step->sequence_count; i++) {
        const struct step_sequence *sequence = &step->sequences[i];
        spell_out_rows(host, sequence, row);
        row += sequence->token_count;
    }
    for (size_t kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        if (!host->plans[kind]) continue;
        struct sluice_batch batch =
            step_attention(step, &host->shape, kind, host->tables, host->limits.max_sequences,
                           host->pages_per_slot, host->sequences);
        CHECK(host->base.device->ops->plan_set(host->plans[kind], &batch));
    }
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

void host_backend_attend(struct host_backend *host, uint32_t layer, const struct vector *sinks,
                         struct sluice_rows queries, struct sluice_rows attended)
{
    struct kv_place place = kv_place_of(&host->shape, layer);
    struct sluice_input input = {
        .queries = queries,
        .pages = pages_at(host, place),
        .tables = table_of(host, place.table, 0),
        .scale = host->shape.attention_scale,
        .softcap = host->shape.attention_softcap,
    };
    struct sluice_output output = {.rows = attended, .sinks = host_vector_values(sinks)};
    struct sluice_plan *plan = host->plans[host->shape.layer_kinds[layer]];
    CHECK(host->base.device->ops->attend(plan, &input, &output));
}
