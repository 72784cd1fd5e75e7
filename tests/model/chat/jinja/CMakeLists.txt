add_library(sluice_test_jinja STATIC rendering.c)
target_link_libraries(sluice_test_jinja PUBLIC sluice_jinja PkgConfig::CMOCKA)

foreach(subject bounds builtins errors input language)
  sluice_test(jinja_${subject}_test sluice_test_jinja)
endforeach()
target_link_options(jinja_bounds_test PRIVATE LINKER:--wrap=malloc,--wrap=realloc)
