include(${PROJECT_SOURCE_DIR}/cmake/llhttp.cmake)
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET GLOBAL libuv)

add_library(sluice_server STATIC
  health.c
  option_table.c
  options.c
  serve.c
  vllm_flags.c
  watchdog.c
  api/access.c
  api/api.c
  api/api_keys.c
  api/call.c
  api/chat/history.c
  api/chat/reader.c
  api/chat/tools.c
  api/chat/translation.c
  api/chat/writer.c
  api/choices_writer.c
  api/completions_reader.c
  api/completions_writer.c
  api/constraint.c
  api/fields.c
  api/job.c
  api/json_writer.c
  api/messages/errors.c
  api/messages/reader.c
  api/messages/writer.c
  api/openapi.c
  api/output.c
  api/prompt.c
  api/queries.c
  api/refusal.c
  api/reply.c
  api/request.c
  api/request_prompts.c
  api/responses/items.c
  api/responses/reader.c
  api/responses/tools.c
  api/responses/writer.c
  api/sampling_fields.c
  api/served_model.c
  api/stop_strings.c
  api/token_json.c
  http/connection.c
  http/listener.c
  http/parser.c
  http/response.c
  metrics/metrics.c
  metrics/prometheus.c)
target_link_libraries(sluice_server PUBLIC sluice_chat sluice_reply sluice_scheduler sluice_tokenizer sluice_hub
                      sluice_json_file PkgConfig::LIBUV llhttp::llhttp PRIVATE PkgConfig::CURL)

set(openapi_file ${CMAKE_CURRENT_BINARY_DIR}/openapi.json)
configure_file(api/openapi.json ${openapi_file} @ONLY)
set_source_files_properties(api/openapi.c PROPERTIES OBJECT_DEPENDS ${openapi_file}
                            COMPILE_DEFINITIONS OPENAPI_FILE="${openapi_file}")

add_executable(sluice main.c)
target_link_libraries(sluice PRIVATE sluice_server sluice_client)
install(TARGETS sluice)
