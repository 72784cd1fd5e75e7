# One build of simd/ over a vector layer. It defines the table kernels_NAME.
function(sluice_simd_build name layer)
  set(sources attention.c entries.c int16_weights.c integer_inputs.c integer_tile.c
      logits.c product.c tile.c)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/simd/)
  add_library(sluice_simd_${name} STATIC ${sources})
  target_compile_definitions(sluice_simd_${name} PRIVATE BUILD_NAME=${name} VECTOR_LAYER="${layer}")
  target_compile_options(sluice_simd_${name} PRIVATE ${ARGN})
  if(SLUICE_FUZZ) # fuzz targets link these and run none
    target_compile_options(sluice_simd_${name} PRIVATE -fno-sanitize=all)
  endif()
endfunction()

# The CUDA module converts weights with it too.
add_library(sluice_workers STATIC workers.c)
target_link_libraries(sluice_workers PUBLIC sluice_base Threads::Threads)

add_library(sluice_cpu STATIC attention.c backend.c device.c experts.c forward.c merge.c
            multiply.c pack.c pages.c sampler.c)
sluice_simd_build(portable kernels/cpu/simd/portable.h)
target_link_libraries(sluice_cpu PUBLIC sluice_simd_portable sluice_host sluice_workers)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  sluice_simd_build(avx2 kernels/cpu/simd/avx2.h -mavx2 -mfma -mf16c)
  set(avx512_options -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  sluice_simd_build(avx512f kernels/cpu/simd/avx512.h ${avx512_options})
  sluice_simd_build(avx512vnni kernels/cpu/simd/avx512.h ${avx512_options} -mavx512vnni)
  sluice_simd_build(avx512 kernels/cpu/simd/avx512.h ${avx512_options} -mavx512vnni -mavx512bf16)
  target_link_libraries(sluice_cpu PUBLIC sluice_simd_avx2 sluice_simd_avx512f
                        sluice_simd_avx512vnni sluice_simd_avx512)
endif()
