add_library(sluice_base STATIC buffer.c error.c log.c resources.c)
target_link_libraries(sluice_base PUBLIC m)
