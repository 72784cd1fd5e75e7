add_library(sluice_base STATIC buffer.c command.c error.c folders.c log.c marked_text.c progress.c
            resources.c text_file.c utf8.c)
target_link_libraries(sluice_base PUBLIC m)

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
add_library(sluice_json STATIC json_parse.c json_print.c)
target_link_libraries(sluice_json PUBLIC sluice_base PkgConfig::JANSSON)
