# Built twice: here by nvcc, and in tests/kernels/cuda as host C++.
set(sources
  arena.c
  attention.c
  attention_decode.cu
  attention_pages.cu
  attention_prefill.cu
  attention_state.cu
  backend.c
  device.c
  embed.cu
  expert_pack.cu
  expert_product.cu
  forward.c
  fp8_pages.cu
  product.cu
  routing.cu
  sampler.cu
  step_input.c
  upload.c
  weights.c
)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_property(GLOBAL PROPERTY sluice_cuda_sources ${sources})

if(NOT SLUICE_CUDA)
  return()
endif()
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc
             PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No nvcc found: building without the CUDA module")
  return()
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
if(NOT nvcc_version MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 13)
  message(WARNING "${CMAKE_CUDA_COMPILER} is older than CUDA 13: building without the CUDA module")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  # Machine code for both, and PTX that the driver compiles for later GPUs.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)

find_package(CUDAToolkit REQUIRED)

add_library(sluice_cuda MODULE ${sources} matmul.cu runtime.cu)
target_link_libraries(sluice_cuda PRIVATE sluice_plan CUDA::cublasLt sluice_workers)
set_target_properties(sluice_cuda PROPERTIES
  OUTPUT_NAME sluice-cuda
  INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR}
  CUDA_STANDARD 17
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden)
target_link_options(sluice_cuda PRIVATE LINKER:--exclude-libs,ALL)

set(nvcc_options -Xcompiler=-Wall,-Wextra -Xptxas=--warn-on-spills)
if(SLUICE_WERROR)
  list(APPEND nvcc_options -Werror=all-warnings)
endif()
set_property(GLOBAL PROPERTY sluice_nvcc_options ${nvcc_options})
target_compile_options(sluice_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
# An sm_90 card prefers this second version, which has the instructions of warpgroup.cuh.
if(CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)90(-real)?(;|$)")
  set_source_files_properties(expert_product.cu PROPERTIES
    COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
endif()
install(TARGETS sluice_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
