enable_language(CXX) # for the CUDA kernels on the host
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# A cmocka program, built from NAME.c and run by CTest: sluice_test(NAME LIBRARY...).
function(sluice_test name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE ${ARGN} PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

add_library(sluice_test_files STATIC support/files.c)
target_link_libraries(sluice_test_files PUBLIC PkgConfig::CMOCKA)

sluice_simd_build(avx512_on_host tests/support/avx512_on_host.h -O1 -Wno-psabi)
add_library(sluice_test_devices STATIC support/devices.c)
target_link_libraries(sluice_test_devices PUBLIC sluice_kernels sluice_reference
                      sluice_simd_avx512_on_host sluice_cuda_on_host PkgConfig::CMOCKA)

add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(kvcache)
add_subdirectory(model)
add_subdirectory(scheduler)
add_subdirectory(server)
add_subdirectory(bench)
add_subdirectory(fuzz)
add_subdirectory(gpu)
