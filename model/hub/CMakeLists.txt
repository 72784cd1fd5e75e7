pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.85)

add_library(sluice_hub STATIC cache.c http.c hub.c remote.c settings.c)
target_link_libraries(sluice_hub PUBLIC sluice_base
                      PRIVATE sluice_json_file sluice_model sluice_tokenizer PkgConfig::CURL)
