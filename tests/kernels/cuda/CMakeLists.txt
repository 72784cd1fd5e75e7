set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF) # also puts -std on the command line, where clang-tidy needs it

# The emulator's own loops run at full speed in every build; what kernels touch is still checked.
set(emulator_sources host/emulator.cpp host/fiber.cpp host/warp_operations.cpp)
set_source_files_properties(${emulator_sources} PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-sanitize=all;-U_FORTIFY_SOURCE")

# Compiles kernel sources as host C++. host/kernels/cuda/ hides the headers of the same name.
add_library(sluice_cuda_emulator STATIC ${emulator_sources} host/runtime.cpp)
target_compile_options(sluice_cuda_emulator INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-iquote${CMAKE_CURRENT_SOURCE_DIR}/host;-fno-strict-aliasing;-Wno-unknown-pragmas>")
target_link_libraries(sluice_cuda_emulator PUBLIC sluice_base)

get_property(sources GLOBAL PROPERTY sluice_cuda_sources)
set(kernel_sources ${sources})
list(FILTER kernel_sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)

add_library(sluice_cuda_on_host STATIC ${sources} host/matmul.cpp)
target_link_libraries(sluice_cuda_on_host PRIVATE sluice_cuda_emulator sluice_plan sluice_workers)

foreach(test emulator_test ptx_test_on_host)
  add_executable(${test} ${test}.cpp)
  target_link_libraries(${test} PRIVATE sluice_cuda_emulator PkgConfig::CMOCKA)
  add_test(NAME ${test} COMMAND ${test})
endforeach()

# ptx_test_on_host for the real instructions. It needs a GPU, so CTest does not run it.
if(TARGET sluice_cuda)
  get_target_property(CMAKE_CUDA_ARCHITECTURES sluice_cuda CUDA_ARCHITECTURES)
  enable_language(CUDA)
  add_executable(ptx_test ptx_test.cu ${PROJECT_SOURCE_DIR}/kernels/cuda/runtime.cu)
  target_compile_features(ptx_test PRIVATE cuda_std_17)
  target_link_libraries(ptx_test PRIVATE sluice_base PkgConfig::CMOCKA)
endif()

# The module's own options must refuse a kernel that spills, for each architecture.
if(TARGET sluice_cuda AND SLUICE_WERROR)
  get_property(nvcc_options GLOBAL PROPERTY sluice_nvcc_options)
  foreach(architecture sm_80 sm_90)
    add_test(NAME spills_are_errors_on_${architecture}
             COMMAND ${CMAKE_CUDA_COMPILER} ${nvcc_options} -arch=${architecture} -cubin
                     -o spilling_${architecture}.cubin ${CMAKE_CURRENT_SOURCE_DIR}/spilling_kernel.cu)
    set_tests_properties(spills_are_errors_on_${architecture} PROPERTIES
      PASS_REGULAR_EXPRESSION "error *: Registers are spilled")
  endforeach()
endif()
