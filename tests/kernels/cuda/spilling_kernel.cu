/* Keeps more values alive than its launch bounds leave registers for, so it must not compile. */
constexpr int VALUES = 64;

__global__ void __launch_bounds__(1024, 2) spill(volatile float *memory)
{
    float values[VALUES];
#pragma unroll
    for (int i = 0; i < VALUES; i++)
        values[i] = memory[i];
#pragma unroll
    for (int i = 0; i < VALUES; i++)
        memory[i] = values[VALUES - 1 - i];
}
