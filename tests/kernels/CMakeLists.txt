add_subdirectory(cuda)

sluice_test(dtype_test sluice_base)
sluice_test(workers_test sluice_cpu)

sluice_test(product_test sluice_test_devices)
sluice_test(plan_test sluice_plan)

add_library(sluice_attention_rig STATIC attention_rig.c)
target_link_libraries(sluice_attention_rig PUBLIC sluice_test_devices)
sluice_test(attention_test sluice_attention_rig)
sluice_test(attention_closed_form_test sluice_attention_rig)
sluice_test(fp8_cache_test sluice_attention_rig)

add_library(sluice_backend_rig STATIC backend_rig.c toy_model.c)
target_link_libraries(sluice_backend_rig PUBLIC sluice_test_devices)
sluice_test(sublayer_test sluice_backend_rig)
sluice_test(sampling_test sluice_backend_rig)

# The example, linked as a user links it: against the shared library alone.
add_executable(attention_merge_example ${PROJECT_SOURCE_DIR}/examples/attention_merge.c)
target_link_libraries(attention_merge_example PRIVATE sluice-attention m)
add_test(NAME attention_merge_example COMMAND attention_merge_example cpu)
