
add_executable(step_bench step_bench.c)
target_link_libraries(step_bench PRIVATE sluice_model sluice_kernels)

add_executable(template_bench template_bench.c)
target_link_libraries(template_bench PRIVATE sluice_jinja)

add_executable(tokenizer_bench tokenizer_bench.c)
target_link_libraries(tokenizer_bench PRIVATE sluice_tokenizer)

# Its ceilings are measured with the same instructions as the kernels that it times.
foreach(build avx2 avx512f avx512vnni avx512)
  if(TARGET sluice_simd_${build})
    add_executable(product_bench_${build} product_bench.c)
    target_link_libraries(product_bench_${build} PRIVATE sluice_kernels)
    foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS)
      get_target_property(value sluice_simd_${build} ${property})
      set_target_properties(product_bench_${build} PROPERTIES ${property} "${value}")
    endforeach()
  endif()
endforeach()

add_executable(attention_bench attention_bench.c)
target_link_libraries(attention_bench PRIVATE sluice_kernels)

add_executable(scheduler_bench scheduler_bench.c)
target_link_libraries(scheduler_bench PRIVATE sluice_scheduler)

add_executable(sampler_bench sampler_bench.c)
target_link_libraries(sampler_bench PRIVATE sluice_kernels)

add_executable(mask_bench mask_bench.c)
target_link_libraries(mask_bench PRIVATE sluice_grammar sluice_json_file)
