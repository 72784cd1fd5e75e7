add_library(sluice_client STATIC
  arrivals.c
  bench.c
  connections.c
  dataset.c
  load.c
  model_name.c
  option_table.c
  options.c
  report.c
  result.c
  result_details.c
  result_files.c
  summary.c
  target.c
  transcript.c
  workload.c)
target_link_libraries(sluice_client PUBLIC sluice_base PkgConfig::JANSSON PkgConfig::LIBUV
                      PRIVATE llhttp::llhttp PkgConfig::CURL)
