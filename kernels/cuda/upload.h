/* Copies rows from a checkpoint to the device through pinned buffers, converting them and putting
 * them in the order of weights.h on the way. */
#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/device.h"

enum source_field {
    FIELD_WEIGHTS, /* as bf16, or as the codes of MXFP4 */
    FIELD_MXFP4_SCALES,
    FIELD_BIASES, /* as fp32, one in each row */
};

/* One field of `count` linears, as a matrix with a row for each output of each in turn. */
struct upload {
    enum linear_kind kind;
    const struct linear_source *sources;
    uint32_t count;
    enum source_field field;
};

/* Of one linear. */
uint32_t upload_outputs(const struct upload *upload);
size_t upload_row_bytes(const struct upload *upload);

/* Failures are described in the device's error. */
struct uploader;

struct uploader *uploader_create(struct cuda_device *device, const struct backend_shape *shape);
/* Takes NULL. */
void uploader_destroy(struct uploader *uploader);
/* Queues the copies. The sources are not needed once it returns. */
MUST_USE bool uploader_copy(struct uploader *uploader, const struct upload *upload, void *to);
