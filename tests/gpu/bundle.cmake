# Writes the folder BUNDLE from PROGRAMS, the CUDA MODULE and the repository at SOURCE.
cmake_minimum_required(VERSION 3.25)

file(REMOVE_RECURSE ${BUNDLE})
file(COPY ${PROGRAMS} DESTINATION ${BUNDLE}/libexec)
file(COPY ${MODULE} DESTINATION ${BUNDLE}/lib)
file(MAKE_DIRECTORY ${BUNDLE}/bin)
foreach(program IN LISTS PROGRAMS)
  cmake_path(GET program FILENAME name)
  file(COPY_FILE ${SOURCE}/tests/gpu/launch ${BUNDLE}/bin/${name})
endforeach()

# These keep their places. tools/checkpoint_layout.py reads the families' defaults from family.c.
foreach(path tests/gpu tests/fixtures tests/bench/shapes tools model/family.c)
  cmake_path(GET path PARENT_PATH parent)
  file(COPY ${SOURCE}/${path} DESTINATION ${BUNDLE}/${parent} PATTERN __pycache__ EXCLUDE)
endforeach()
file(CREATE_LINK tests/gpu/run ${BUNDLE}/run SYMBOLIC)

# glibc and CUDA are the host's own.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${PROGRAMS} MODULES ${MODULE}
     RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt)\\.so" "^libcublas")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${BUNDLE}/lib/${name})
endforeach()
message(STATUS "Wrote ${BUNDLE}")
