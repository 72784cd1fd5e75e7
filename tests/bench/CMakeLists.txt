
add_executable(step_bench step_bench.c)
target_link_libraries(step_bench PRIVATE sluice_model sluice_kernels)
