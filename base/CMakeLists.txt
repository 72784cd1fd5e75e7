add_library(sluice_base STATIC buffer.c command.c error.c log.c marked_text.c progress.c
            resources.c text_file.c utf8.c)
target_link_libraries(sluice_base PUBLIC m)
