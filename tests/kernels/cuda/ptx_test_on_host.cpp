/* CMake gives a source file one language in a folder, and this one needs two. */
#include "tests/kernels/cuda/ptx_test.cu"
