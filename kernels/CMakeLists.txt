add_library(sluice_plan STATIC plan.c plan_sharing.c)
target_link_libraries(sluice_plan PUBLIC sluice_base)

add_library(sluice_host STATIC host/backend.c host/memory.c)
target_link_libraries(sluice_host PUBLIC sluice_plan)

add_library(sluice_reference STATIC reference/attention.c reference/backend.c reference/linear.c
            reference/sampler.c)
target_link_libraries(sluice_reference PUBLIC sluice_host)

add_subdirectory(cpu)
add_subdirectory(cuda)

add_library(sluice_kernels STATIC attention.c device.c)
target_link_libraries(sluice_kernels PUBLIC sluice_cpu ${CMAKE_DL_LIBS})

# The same code, for other programs. It exports only what sluice/attention.h declares.
add_library(sluice-attention SHARED attention.c device.c)
target_link_libraries(sluice-attention PRIVATE sluice_cpu ${CMAKE_DL_LIBS})
target_link_options(sluice-attention PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
set_target_properties(sluice-attention PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      EXPORT_NAME attention)
install(TARGETS sluice-attention EXPORT sluice INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/sluice TYPE INCLUDE)
