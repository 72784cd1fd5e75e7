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
  secrets.c
  summary.c
  target.c
  transcript.c
  workload.c)
target_link_libraries(sluice_client PUBLIC sluice_json PkgConfig::LIBUV
                      PRIVATE llhttp::llhttp PkgConfig::CURL)
