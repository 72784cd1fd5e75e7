#include "tests/kernels/attention_rig.h"

#include <stdlib.h>

#include "base/check.h"
#include "kernels/dtype.h"

enum {
    POISON = 0xff, /* NaN in every type */
    SPARE_PAGES = 2,
    SCRATCH_BYTES = 8 << 20,
    WILD_PAGE = 0x7fffffff,
};

struct attention_case case_of(uint32_t kv_heads, uint32_t group, uint32_t head_size)
{
    return (struct attention_case){
        .format = {kv_heads, head_size, SLUICE_BF16},
        .group = group,
        .reach_left = SLUICE_UNLIMITED,
        .scale = 4 / sqrtf((float)head_size),
        .output_dtype = SLUICE_FP32,
    };
}

void case_add(struct attention_case *problem, uint32_t query_count, uint32_t key_count)
{
    CHECK(problem->sequence_count < RIG_SEQUENCES);
    problem->sequences[problem->sequence_count] =
        (struct rig_sequence){query_count, key_count, (int32_t)key_count - (int32_t)query_count,
                              .seed = random_bits(key_count, problem->sequence_count)};
    problem->sequence_count++;
}

static void *poisoned(size_t bytes)
{
    void *memory = malloc(bytes + 1);
    CHECK(memory);
    return memset(memory, POISON, bytes);
}

void *rig_upload(struct rig *rig, const void *from, size_t bytes)
{
    void *poison = from ? NULL : poisoned(bytes);
    void *memory = sluice_device_alloc(rig->device, bytes);
    assert_call(rig->device, memory);
    assert_call(rig->device,
                sluice_device_upload(rig->device, memory, from ? from : poison, bytes));
    free(poison);
    CHECK(rig->allocation_count < COUNT_OF(rig->allocations));
    return rig->allocations[rig->allocation_count++] = memory;
}

/* Unless the case is aligned, rows start one element in and have gaps after each head and row. */
static size_t gap(const struct rig *rig)
{
    return !rig->problem.is_aligned;
}

static struct sluice_rows layout(const struct rig *rig, enum sluice_dtype dtype, uint32_t heads)
{
    size_t head_stride = rig->extent.head_size + gap(rig);
    return (struct sluice_rows){NULL, dtype, heads * head_stride + 3 * gap(rig), head_stride};
}

static size_t layout_bytes(const struct rig *rig, const struct sluice_rows *rows, size_t count)
{
    return (count * rows->row_stride + gap(rig)) * dtype_bytes(rows->dtype);
}

/* Takes over `rows.data`, from poisoned(), and returns the rows on the device. */
static struct sluice_rows upload_rows(struct rig *rig, struct sluice_rows rows, size_t count)
{
    char *memory = rig_upload(rig, rows.data, layout_bytes(rig, &rows, count));
    free(rows.data);
    rows.data = memory + gap(rig) * dtype_bytes(rows.dtype);
    return rows;
}

static void fill_row(const struct rig *rig, const struct sluice_rows *rows, uint32_t row,
                     uint32_t heads, enum rig_array array, uint64_t seed, int64_t position)
{
    struct dice dice = {random_bits(seed + array, (uint64_t)position), 0};
    for (uint32_t head = 0; head < heads; head++) {
        for (uint32_t i = 0; i < rig->extent.head_size; i++) {
            /* Multiples of 1/128 are exact in every type, so all devices see the same input. */
            float value = rig->problem.element ? rig->problem.element(array, position)
                                               : roundf(dice_float(&dice, 128)) / 128;
            dtype_store(rows->data, rows->dtype, gap(rig) + rows_index(rows, row, head) + i, value);
        }
    }
}

static void upload_queries(struct rig *rig)
{
    struct sluice_rows rows = layout(rig, rig->problem.input_dtype, rig->extent.heads);
    rows.data = poisoned(layout_bytes(rig, &rows, rig->extent.rows));
    for (uint32_t i = 0, row = 0; i < rig->problem.sequence_count; i++) {
        const struct rig_sequence *sequence = &rig->problem.sequences[i];
        for (int64_t j = 0; j < sequence->query_count; j++)
            fill_row(rig, &rows, row++, rig->extent.heads, RIG_QUERIES, sequence->seed,
                     sequence->first_position + j);
    }
    rig->input.queries = upload_rows(rig, rows, rig->extent.rows);
}

static bool is_seen(const struct attention_case *problem, const struct rig_sequence *sequence,
                    int64_t key)
{
    int64_t first = sequence->first_position, last = first + sequence->query_count - 1;
    return first <= last && key >= first - problem->reach_left &&
           key <= last + problem->reach_right;
}

static uint32_t *shuffled_pages(uint32_t count)
{
    struct dice dice = {count, 0};
    uint32_t *pages = poisoned(count * sizeof *pages);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = dice_between(&dice, 0, i);
        pages[i] = pages[other];
        pages[other] = i;
    }
    return pages;
}

/* Writes only the keys that some row sees. */
static void upload_pages(struct rig *rig, const struct sluice_sequence *placed, uint32_t page_count)
{
    const struct attention_case *problem = &rig->problem;
    uint32_t heads = problem->format.kv_heads, most_rows = page_count * SLUICE_PAGE_TOKENS;
    uint32_t *pages = shuffled_pages(page_count), *tables = rig->host_tables;
    uint32_t *slots = poisoned(most_rows * sizeof *slots), rows = 0;
    struct sluice_rows keys = layout(rig, problem->input_dtype, heads), values = keys;
    keys.data = poisoned(layout_bytes(rig, &keys, most_rows));
    values.data = poisoned(layout_bytes(rig, &values, most_rows));
    for (uint32_t i = 0; i < page_count; i++)
        tables[i] = WILD_PAGE;

    for (uint32_t i = 0; i < problem->sequence_count; i++) {
        const struct rig_sequence *sequence = &problem->sequences[i];
        memmove(tables + placed[i].table_offset, tables + placed[sequence->parent].table_offset,
                sequence->shared_pages * sizeof *tables);
        for (uint32_t key = sequence->shared_pages * SLUICE_PAGE_TOKENS; key < sequence->key_count;
             key++) {
            if (!is_seen(problem, sequence, key)) continue;
            uint32_t entry = placed[i].table_offset + key / SLUICE_PAGE_TOKENS;
            tables[entry] = pages[entry];
            slots[rows] = pages[entry] * SLUICE_PAGE_TOKENS + key % SLUICE_PAGE_TOKENS;
            fill_row(rig, &keys, rows, heads, RIG_KEYS, sequence->seed, key);
            fill_row(rig, &values, rows++, heads, RIG_VALUES, sequence->seed, key);
        }
    }
    size_t stride = sluice_page_bytes(rig->device, &problem->format) + 64 * gap(rig);
    rig->input.pages = (struct sluice_pages){rig_upload(rig, NULL, page_count * stride), stride};
    rig->page_count = page_count;
    rig->input.tables = rig_upload(rig, tables, page_count * sizeof *tables);
    struct sluice_kv_write write = {problem->format, rig->input.pages, .row_count = rows};
    write.keys = upload_rows(rig, keys, rows);
    write.values = upload_rows(rig, values, rows);
    write.slots = rig_upload(rig, slots, rows * sizeof *slots);
    assert_call(rig->device, sluice_write_kv(rig->device, &write));
    free(pages);
    free(slots);
}

static size_t head_count(const struct sluice_extent *extent)
{
    return (size_t)extent->rows * extent->heads;
}

struct sluice_output rig_new_output(struct rig *rig, enum sluice_dtype dtype)
{
    struct sluice_rows rows = layout(rig, dtype, rig->extent.heads);
    return (struct sluice_output){
        .rows = upload_rows(rig, rows, rig->extent.rows),
        .lse = rig_upload(rig, NULL, head_count(&rig->extent) * sizeof(float)),
    };
}

static void make_plan(struct rig *rig, const struct sluice_sequence *placed)
{
    const struct attention_case *problem = &rig->problem;
    struct sluice_plan_options options = {
        .format = problem->format,
        .query_heads = rig->extent.heads,
        .max_sequences = problem->sequence_count,
        .max_rows = MAX(rig->extent.rows, 1),
        .scratch_bytes = problem->has_no_scratch ? 0 : SCRATCH_BYTES,
    };
    struct sluice_batch batch = {placed,
                                 problem->sequence_count,
                                 problem->reach_left,
                                 problem->reach_right,
                                 problem->split_count,
                                 problem->hides_tables ? NULL : rig->host_tables};
    rig->plan = sluice_plan_create(rig->device, &options);
    assert_call(rig->device, rig->plan && sluice_plan_set(rig->plan, &batch));
}

static void upload_rest(struct rig *rig)
{
    const struct attention_case *problem = &rig->problem;
    float slopes[RIG_HEADS];
    for (uint32_t head = 0; head < RIG_HEADS; head++)
        slopes[head] = exp2f(-1 - (float)(head % 8));
    rig->input.scale = problem->scale;
    rig->input.softcap = problem->softcap;
    if (problem->has_alibi) rig->input.alibi_slopes = rig_upload(rig, slopes, sizeof slopes);
    rig->output = rig_new_output(rig, problem->output_dtype);
    if (problem->has_sinks)
        rig->output.sinks = rig_upload(rig, problem->sinks, sizeof problem->sinks);

    size_t bytes = head_count(&rig->extent) * sizeof(float);
    rig->state.extent = rig->extent;
    rig->state.accumulator = rig_upload(rig, NULL, bytes * rig->extent.head_size);
    rig->state.maximum = rig_upload(rig, NULL, bytes);
    rig->state.sum = rig_upload(rig, NULL, bytes);
}

void rig_open(struct rig *rig, struct sluice_device *device, const struct attention_case *problem)
{
    *rig = (struct rig){
        .device = device,
        .problem = *problem,
        .extent = {0, problem->format.kv_heads * problem->group, problem->format.head_size},
    };
    CHECK(rig->extent.heads <= RIG_HEADS);
    struct sluice_sequence placed[RIG_SEQUENCES] = {0};
    uint32_t page_count = SPARE_PAGES;
    for (uint32_t i = 0; i < problem->sequence_count; i++) {
        const struct rig_sequence *sequence = &problem->sequences[i];
        placed[i] = (struct sluice_sequence){sequence->query_count, sequence->first_position,
                                             sequence->key_count, page_count};
        page_count += DIVIDE_UP(sequence->key_count, SLUICE_PAGE_TOKENS);
        rig->extent.rows += sequence->query_count;
    }
    rig->host_tables = poisoned(page_count * sizeof *rig->host_tables);
    upload_queries(rig);
    upload_pages(rig, placed, page_count);
    upload_rest(rig);
    make_plan(rig, placed);
}

void rig_close(struct rig *rig)
{
    sluice_plan_destroy(rig->plan);
    free(rig->host_tables);
    for (uint32_t i = 0; i < rig->allocation_count; i++)
        sluice_device_free(rig->device, rig->allocations[i]);
}

struct answer rig_read(struct rig *rig, const struct sluice_output *output)
{
    const struct sluice_rows *rows = &output->rows;
    size_t heads = head_count(&rig->extent), head_size = rig->extent.head_size;
    size_t bytes = layout_bytes(rig, rows, rig->extent.rows), element = dtype_bytes(rows->dtype);
    struct answer answer = {rig->extent, poisoned(heads * head_size * sizeof(float)),
                            poisoned(heads * sizeof(float))};
    unsigned char *copy = poisoned(bytes);
    assert_call(
        rig->device,
        sluice_device_download(rig->device, copy, (char *)rows->data - gap(rig) * element, bytes));
    assert_call(rig->device, sluice_device_download(rig->device, answer.lse, output->lse,
                                                    heads * sizeof(float)));
    for (size_t i = 0; i < heads; i++) {
        size_t first = gap(rig) + rows_index(rows, i / rig->extent.heads, i % rig->extent.heads);
        for (size_t j = 0; j < head_size; j++)
            answer.values[i * head_size + j] = dtype_load(copy, rows->dtype, first + j);
        memset(copy + first * element, POISON, head_size * element);
    }
    for (size_t i = 0; i < bytes; i++)
        if (copy[i] != POISON) fail_msg("byte %zu, between the output's rows, was written", i);
    free(copy);
    return answer;
}

struct answer answer_on(struct sluice_device *device, const struct attention_case *problem)
{
    struct rig rig;
    rig_open(&rig, device, problem);
    assert_call(device, sluice_attend(rig.plan, &rig.input, &rig.output));
    struct answer answer = rig_read(&rig, &rig.output);
    rig_close(&rig);
    return answer;
}

void answer_free(struct answer *answer)
{
    free(answer->values);
    free(answer->lse);
}
