# Writes the folder BUNDLE from PROGRAMS, the CUDA MODULE and the repository at SOURCE.
cmake_minimum_required(VERSION 3.25)

file(REMOVE_RECURSE ${BUNDLE})
file(COPY ${SOURCE}/tests/gpu/run DESTINATION ${BUNDLE})
file(COPY ${PROGRAMS} DESTINATION ${BUNDLE}/bin)
file(COPY ${MODULE} DESTINATION ${BUNDLE}/lib)
file(COPY ${SOURCE}/tests/fixtures DESTINATION ${BUNDLE}/tests)
file(COPY ${SOURCE}/tests/bench/shapes DESTINATION ${BUNDLE}/tests/bench)

# glibc and CUDA are the host's own.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${PROGRAMS} MODULES ${MODULE}
     RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt)\\.so" "^libcublas")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${BUNDLE}/lib/${name})
endforeach()
message(STATUS "Wrote ${BUNDLE}")
