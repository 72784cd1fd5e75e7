/* Chooses the shape of a tile, by the rows that an expert can expect. */
#include "kernels/cuda/expert_product.h"

#include "kernels/cuda/expert_tile.cuh"

namespace
{

using expert_tile::layout;

/* Each is: rows, a warp's strips, splits, stages, resident blocks.
 *   narrow  many small blocks, which stream weights at the speed of memory
 *   medium  still bound by memory, and skips the rows that it does not have
 *   wide    bound by the tensor cores; a second block works while the first starts and ends */
struct mxfp4_layouts {
    using narrow = layout<mxfp4_chunk, 8, 2, 8, 4, 4>;
    using medium = layout<mxfp4_chunk, 32, 2, 2, 4, 3>;
    using wide = layout<mxfp4_chunk, 64, 2, 1, 5, 2>;
};

struct bf16_layouts {
    using narrow = layout<bf16_chunk, 8, 2, 4, 4, 3>;
    using medium = layout<bf16_chunk, 32, 2, 2, 4, 3>;
    using wide = layout<bf16_chunk, 64, 2, 1, 3, 2>;
};

/* On average over the experts. Like the layouts, these were the quickest on an H100. */
constexpr uint32_t MOST_NARROW_ROWS = 1, MOST_MEDIUM_ROWS = 16;

/* The lists are not known here, so the grid is for the most runs that they could make. */
template <typename Layout>
void launch_tiles(cuda_device *device, const expert_product &job)
{
    uint32_t choices = job.rows * job.routes.shape.per_token;
    uint32_t lists = MIN(choices, job.matrix.count);
    uint32_t runs = lists + (job.rows > Layout::ROWS ? (choices - lists) / Layout::ROWS : 0);
    queue_kernel<expert_tile::kernel<Layout>>(device, runs * Layout::blocks_per_run(job),
                                              Layout::shared_bytes(job), job);
}

template <typename Layouts>
void launch_format(cuda_device *device, const expert_product &job)
{
    uint32_t expected_rows = DIVIDE_UP(job.rows * job.routes.shape.per_token, job.matrix.count);
    if (job.rows <= Layouts::narrow::ROWS || expected_rows <= MOST_NARROW_ROWS)
        launch_tiles<typename Layouts::narrow>(device, job);
    else if (expected_rows <= MOST_MEDIUM_ROWS)
        launch_tiles<typename Layouts::medium>(device, job);
    else
        launch_tiles<typename Layouts::wide>(device, job);
}

} // namespace

void expert_product_launch(struct cuda_device *device, const struct expert_product *product)
{
    if (product->matrix.factors)
        launch_format<mxfp4_layouts>(device, *product);
    else
        launch_format<bf16_layouts>(device, *product);
}
