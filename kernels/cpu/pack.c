#include "kernels/cpu/pack.h"

#include "kernels/cpu/mxfp4.h"
#include "kernels/host/memory.h"

_Static_assert(BACKEND_WIDTH_UNIT % STRIP_DEPTH == 0, "a row of weights is whole strips");

_Static_assert((int)MXFP4_GROUP == (int)BLOCK_SIZE, "a block has one scale for each column");

struct pack_job {
    const struct linear *linear;
    enum linear_kind kind;
    const struct linear_source *sources;
};

/* Where each column of a panel comes from. The source of padding is NULL. */
struct columns {
    const struct linear_source *sources[BLOCK_SIZE];
    uint32_t rows[BLOCK_SIZE];
};

struct linear linear_measure(enum linear_kind kind, const struct linear_source *sources)
{
    uint32_t outputs = 0;
    for (uint32_t i = 0; i < linear_source_count(kind); i++)
        outputs += sources[i].weight.rows;
    /* A gated product fills whole blocks of the operands that follow it. */
    uint32_t panels = linear_is_gated(kind) ? 2 * blocks_for(outputs / 2) : blocks_for(outputs);
    uint32_t depth_blocks = blocks_for(sources[0].weight.columns);
    /* Planes an odd number of strips apart do not compete for the same cache sets. */
    return (struct linear){.panel_count = panels,
                           .depth_blocks = depth_blocks,
                           .plane_strips = (size_t)panels * depth_blocks | 1,
                           .is_mxfp4 = sources[0].weight.mxfp4_scales != NULL};
}

static size_t block_count(const struct linear *linear)
{
    return (size_t)linear->panel_count * linear->depth_blocks;
}

static size_t weight_bytes(const struct linear *linear)
{
    if (!linear->is_mxfp4) return STRIPS * linear->plane_strips * sizeof(struct strip);
    size_t bytes = block_count(linear) * (sizeof(struct mxfp4_block) + sizeof(struct mxfp4_drops));
    return ROUND_UP(bytes, CACHE_LINE_BYTES);
}

size_t linear_bytes(const struct linear *linear)
{
    return weight_bytes(linear) + (size_t)linear->panel_count * BLOCK_SIZE * sizeof(float);
}

/* The source and row that a packed output comes from; NULL for padding. */
static const struct linear_source *find_source(const struct pack_job *job, uint32_t output,
                                               uint32_t *row)
{
    if (linear_is_gated(job->kind)) {
        uint32_t is_up = output / GATED_OUTPUTS % 2;
        uint32_t pair = output / BLOCK_SIZE * GATED_OUTPUTS + output % GATED_OUTPUTS;
        const struct linear_source *source = &job->sources[job->kind == LINEAR_GATED ? is_up : 0];
        *row = job->kind == LINEAR_GATED ? pair : 2 * pair + is_up;
        return *row < source->weight.rows ? source : NULL;
    }
    *row = output;
    for (uint32_t i = 0; i < linear_source_count(job->kind); i++) {
        if (*row < job->sources[i].weight.rows) return &job->sources[i];
        *row -= job->sources[i].weight.rows;
    }
    return NULL;
}

/* A strip's depth of one row as bf16, unless that lies past the row's end. */
static void read_depths(const struct tensor *weight, size_t row, size_t first, uint16_t *values)
{
    size_t index = row * weight->columns + first;
    if (first >= weight->columns) return;
    if (weight->dtype == SLUICE_BF16) {
        memcpy(values, (const char *)weight->data + index * 2, STRIP_DEPTH * sizeof *values);
        return;
    }
    for (size_t i = 0; i < STRIP_DEPTH; i++)
        values[i] = bf16_from_float(dtype_load(weight->data, weight->dtype, index + i));
}

static void pack_bf16(const struct linear *linear, uint32_t panel, const struct columns *columns)
{
    for (size_t first = 0; first < linear->depth_blocks * BLOCK_SIZE; first += STRIP_DEPTH) {
        struct strip *strip = linear_strip(linear, panel, first);
        for (uint32_t column = 0; column < BLOCK_SIZE; column++) {
            const struct linear_source *source = columns->sources[column];
            uint16_t values[STRIP_DEPTH] = {0};
            if (source) read_depths(&source->weight, columns->rows[column], first, values);
            for (uint32_t depth = 0; depth < STRIP_DEPTH; depth += 2)
                memcpy(&strip->values[block_index(SLUICE_BF16, depth, column)], &values[depth],
                       2 * sizeof *values);
        }
    }
}

/* Moves the even nibbles to the low half and the odd ones to the high half, keeping their order. */
static uint32_t unzip_nibbles(uint32_t word)
{
    uint32_t swapped = (word ^ word >> 4) & 0x00f000f0;
    word ^= swapped | swapped << 4;
    swapped = (word ^ word >> 8) & 0x0000ff00;
    return word ^ (swapped | swapped << 8);
}

static void pack_mxfp4(const struct linear *linear, uint32_t panel, const struct columns *columns)
{
    size_t blocks = linear->depth_blocks;
    for (size_t block = 0; block < blocks; block++) {
        uint32_t words[BLOCK_SIZE][STRIPS] = {0}, codes[STRIPS][BLOCK_SIZE];
        struct mxfp4_drops drops = {0};
        for (uint32_t column = 0; column < BLOCK_SIZE; column++) {
            if (!columns->sources[column]) continue;
            const struct tensor *weight = &columns->sources[column]->weight;
            size_t group = columns->rows[column] * blocks + block;
            memcpy(words[column], (const char *)weight->data + group * sizeof *words,
                   sizeof *words);
            int scale = MIN(MAX(weight->mxfp4_scales[group], MXFP4_LEAST_SCALE), MXFP4_MOST_SCALE);
            drops.columns[column] = (uint8_t)(MXFP4_MOST_SCALE - scale);
        }
        for (uint32_t column = 0; column < BLOCK_SIZE; column++)
            for (uint32_t strip = 0; strip < STRIPS; strip++)
                codes[strip][column] = unzip_nibbles(words[column][strip]);
        memcpy(&linear->mxfp4_blocks[panel * blocks + block], codes, sizeof codes);
        linear->mxfp4_drops[panel * blocks + block] = drops;
    }
}

static void pack_panel(const void *context, uint32_t panel, uint32_t thread)
{
    (void)thread;
    const struct pack_job *job = context;
    struct columns columns;
    for (uint32_t i = 0; i < BLOCK_SIZE; i++) {
        columns.sources[i] = find_source(job, panel * BLOCK_SIZE + i, &columns.rows[i]);
        const struct tensor *bias = columns.sources[i] ? &columns.sources[i]->bias : NULL;
        job->linear->biases[(size_t)panel * BLOCK_SIZE + i] =
            bias && bias->data ? dtype_load(bias->data, bias->dtype, columns.rows[i]) : 0;
    }
    if (job->linear->is_mxfp4)
        pack_mxfp4(job->linear, panel, &columns);
    else
        pack_bf16(job->linear, panel, &columns);
}

void linear_pack(const struct cpu_device *device, struct linear *linear, void *memory,
                 enum linear_kind kind, const struct linear_source *sources)
{
    if (linear->is_mxfp4) {
        linear->mxfp4_blocks = memory;
        linear->mxfp4_drops = (void *)(linear->mxfp4_blocks + block_count(linear));
    } else {
        linear->strips = memory;
    }
    linear->biases = (void *)((char *)memory + weight_bytes(linear));
    struct pack_job job = {linear, kind, sources};
    workers_run(device->workers, linear->panel_count, pack_panel, &job);
}

void linear_unpack_row(const struct linear *linear, uint32_t output, float *values)
{
    for (size_t i = 0; i < linear->depth_blocks * BLOCK_SIZE; i++) {
        size_t index = block_index(SLUICE_BF16, i % STRIP_DEPTH, output % BLOCK_SIZE);
        values[i] = bf16_to_float(linear_strip(linear, output / BLOCK_SIZE, i)->values[index]);
    }
}
