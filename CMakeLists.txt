cmake_minimum_required(VERSION 3.25)
project(sluice VERSION 0.1.0 LANGUAGES C)

option(SLUICE_TESTS "Build the tests and benchmarks" OFF)
option(SLUICE_CUDA "Build the CUDA module if nvcc is found" ON)
option(SLUICE_WERROR "Treat warnings as errors" OFF)
option(SLUICE_FUZZ "Build the fuzz targets with libFuzzer, which needs clang" OFF)
set(SLUICE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
include(cmake/compiler.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# One library a folder. Includes and links point down this list, never up.
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(scheduler)
add_subdirectory(kvcache)
add_subdirectory(model)
add_subdirectory(kernels)
add_subdirectory(base)

add_subdirectory(packaging)

if(SLUICE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
