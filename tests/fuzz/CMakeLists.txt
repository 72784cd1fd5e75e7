# A fuzz target, built from NAME_fuzz.c: sluice_fuzz(NAME LIBRARY...). In the `fuzz` preset it is a
# libFuzzer program, which the build target run_NAME_fuzz starts with NAME.dict if there is one.
# In the others it is a test that replays seeds/NAME/.
function(sluice_fuzz name)
  set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  add_executable(${name}_fuzz ${name}_fuzz.c)
  target_link_libraries(${name}_fuzz PRIVATE ${ARGN})
  if(NOT SLUICE_FUZZ)
    target_link_libraries(${name}_fuzz PRIVATE sluice_fuzz_replay)
    add_test(NAME ${name}_fuzz COMMAND ${name}_fuzz ${seeds}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    return()
  endif()

  target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  set(corpus ${PROJECT_BINARY_DIR}/corpus/${name})
  file(GLOB dictionary CONFIGURE_DEPENDS ${name}.dict)
  list(TRANSFORM dictionary PREPEND -dict=)
  add_custom_target(run_${name}_fuzz
    COMMAND ${CMAKE_COMMAND} -E make_directory ${corpus}
    COMMAND ${name}_fuzz -max_total_time=${SLUICE_FUZZ_SECONDS} -timeout=60 -print_final_stats=1
            -artifact_prefix=${PROJECT_BINARY_DIR}/${name}- ${dictionary} ${corpus} ${seeds}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} USES_TERMINAL)
endfunction()

set(SLUICE_FUZZ_SECONDS 600 CACHE STRING "How long run_NAME_fuzz runs")

add_library(sluice_fuzz_replay STATIC replay.c)
target_link_libraries(sluice_fuzz_replay PRIVATE sluice_base)

# For targets whose input is mostly JSON. libFuzzer's references are weak, and pull in no archive.
add_library(sluice_fuzz_json STATIC json_mutator.c)
target_link_libraries(sluice_fuzz_json PUBLIC sluice_base PkgConfig::JANSSON)

if(SLUICE_FUZZ)
  target_link_options(sluice_fuzz_json INTERFACE LINKER:--undefined=LLVMFuzzerCustomMutator)
endif()

sluice_fuzz(checkpoint sluice_model sluice_reference sluice_test_files sluice_fuzz_json)
sluice_fuzz(jinja sluice_jinja)
sluice_fuzz(prompt sluice_chat sluice_fuzz_json)
sluice_fuzz(transcript sluice_client)
sluice_fuzz(tokenizer sluice_tokenizer sluice_test_files sluice_fuzz_json)
sluice_fuzz(request sluice_server sluice_test_files sluice_fuzz_json)
target_sources(request_fuzz PRIVATE accepted_request.c)
target_link_options(request_fuzz PRIVATE LINKER:--wrap=replies_start,--wrap=log_line_or_drop)
sluice_fuzz(reply sluice_reply)
sluice_fuzz(schema sluice_grammar sluice_fuzz_json)
