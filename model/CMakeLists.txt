pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(sluice_json_file STATIC json_file.c)
target_link_libraries(sluice_json_file PUBLIC sluice_base PkgConfig::JANSSON)

add_subdirectory(hub)
add_subdirectory(tokenizer)
