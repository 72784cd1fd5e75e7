#include "tests/kernels/cuda/host/warp_operations.h"

namespace emulator
{
namespace
{

template <typename T>
T &operands_of(void *const operands[LANES], uint32_t lane)
{
    return *static_cast<T *>(operands[lane]);
}

/* The pairs of an 8x8 matrix in row-major order are those of the lanes in theirs. */
union matrix {
    uint16_t elements[8][8];
    uint32_t pairs[LANES];
};

matrix transposed(const matrix &from)
{
    matrix to;
    for (uint32_t row = 0; row < 8; row++)
        for (uint32_t column = 0; column < 8; column++)
            to.elements[row][column] = from.elements[column][row];
    return to;
}

template <float (*TO_FLOAT)(uint16_t)>
void multiply(void *const operands[LANES])
{
    using row = float __attribute__((vector_size(8 * sizeof(float))));
    float a[16][16];
    row b[16], sums[16];
    for (uint32_t lane = 0; lane < LANES; lane++) {
        const auto &own = operands_of<mma_operands>(operands, lane);
        uint32_t g = lane / 4, t = lane % 4;
        for (uint32_t half = 0; half < 2; half++) {
            for (uint32_t i = 0; i < 4; i++)
                a[g + i % 2 * 8][i / 2 * 8 + 2 * t + half] = TO_FLOAT(own.a[i] >> 16 * half);
            for (uint32_t i = 0; i < 2; i++) {
                b[i * 8 + 2 * t + half][g] = TO_FLOAT(own.b[i] >> 16 * half);
                sums[g + i * 8][2 * t + half] = own.sums[2 * i + half];
            }
        }
    }
    for (uint32_t m = 0; m < 16; m++)
        for (uint32_t k = 0; k < 16; k++)
            sums[m] += a[m][k] * b[k];
    for (uint32_t lane = 0; lane < LANES; lane++)
        for (uint32_t i = 0; i < 4; i++)
            operands_of<mma_operands>(operands, lane).sums[i] =
                sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
}

void load(void *const operands[LANES], bool transposes)
{
    for (uint32_t index = 0; index < 4; index++) {
        matrix loaded;
        for (uint32_t row = 0; row < 8; row++) {
            const void *address = operands_of<load_operands>(operands, index * 8 + row).row;
            require_shared_vector(address);
            memcpy(loaded.elements[row], address, sizeof loaded.elements[row]);
        }
        if (transposes) loaded = transposed(loaded);
        for (uint32_t lane = 0; lane < LANES; lane++)
            operands_of<load_operands>(operands, lane).pairs[index] = loaded.pairs[lane];
    }
}

} // namespace

void only_meet(void *const[LANES])
{
}

void exchange(void *const operands[LANES])
{
    for (uint32_t lane = 0; lane < LANES; lane++) {
        auto &own = operands_of<shuffle_operands>(operands, lane);
        own.received = operands_of<shuffle_operands>(operands, own.from_lane % LANES).offered;
    }
}

void collect_votes(void *const operands[LANES])
{
    uint32_t votes = 0;
    for (uint32_t lane = 0; lane < LANES; lane++)
        votes |= operands_of<uint32_t>(operands, lane) << lane;
    for (uint32_t lane = 0; lane < LANES; lane++)
        operands_of<uint32_t>(operands, lane) = votes;
}

void multiply_bf16(void *const operands[LANES])
{
    multiply<bf16_to_float>(operands);
}

void multiply_fp16(void *const operands[LANES])
{
    multiply<fp16_to_float>(operands);
}

void load_four(void *const operands[LANES])
{
    load(operands, false);
}

void load_four_and_transpose(void *const operands[LANES])
{
    load(operands, true);
}

} // namespace emulator
