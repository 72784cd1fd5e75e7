# Defines the target llhttp::llhttp. Newer systems package the library (libllhttp-dev); Debian 12
# has only its generated sources (node-llhttp).
pkg_check_modules(LLHTTP QUIET IMPORTED_TARGET GLOBAL libllhttp)
if(LLHTTP_FOUND)
  add_library(llhttp::llhttp ALIAS PkgConfig::LLHTTP)
  return()
endif()

find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share/llhttp)
find_path(LLHTTP_HEADER_DIR llhttp.h PATHS /usr/share/include/llhttp)
if(NOT LLHTTP_SOURCE_DIR OR NOT LLHTTP_HEADER_DIR)
  message(FATAL_ERROR "llhttp was not found: install libllhttp-dev or node-llhttp (make deps)")
endif()

add_library(llhttp STATIC ${LLHTTP_SOURCE_DIR}/api.c ${LLHTTP_SOURCE_DIR}/http.c
                          ${LLHTTP_SOURCE_DIR}/llhttp.c)
target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_HEADER_DIR})
# Version 9 is always strict. Version 8 otherwise lets any two bytes end a chunk.
target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
target_compile_options(llhttp PRIVATE -w)
add_library(llhttp::llhttp ALIAS llhttp)
# Its code is then inside our binary, so its licence goes along.
install(FILES /usr/share/doc/node-llhttp/copyright TYPE DOC RENAME copyright.llhttp OPTIONAL)
