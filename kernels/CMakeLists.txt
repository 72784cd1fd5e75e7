add_library(sluice_plan STATIC plan.c)
target_link_libraries(sluice_plan PUBLIC sluice_base)

add_subdirectory(cuda)
