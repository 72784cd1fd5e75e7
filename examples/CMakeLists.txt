# A project of its own, which builds against an installed sluice.
cmake_minimum_required(VERSION 3.25)
project(sluice_examples LANGUAGES C)

find_package(sluice 0.1 REQUIRED)
add_executable(attention_merge attention_merge.c)
target_link_libraries(attention_merge PRIVATE sluice::attention m)
