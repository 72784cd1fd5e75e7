if(NOT TARGET sluice_cuda)
  add_custom_target(gpu-bundle
    COMMAND ${CMAKE_COMMAND} -E echo "The GPU bundle needs the CUDA module, and so nvcc"
    COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()

set(programs sluice ptx_test attention_test attention_closed_form_test sublayer_test sampling_test
    forward_test self_check_test attention_bench step_bench)
list(TRANSFORM programs REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE program_files)
add_custom_target(gpu-bundle
  COMMAND ${CMAKE_COMMAND} "-DPROGRAMS=${program_files}" -DMODULE=$<TARGET_FILE:sluice_cuda>
          -DSOURCE=${PROJECT_SOURCE_DIR} -DBUNDLE=${PROJECT_SOURCE_DIR}/build/gpu-bundle
          -P ${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake
  DEPENDS ${programs} sluice_cuda
  VERBATIM)
