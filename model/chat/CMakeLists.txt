add_subdirectory(jinja)

add_library(sluice_chat STATIC chat_format.c chat_template.c harmony_prompt.c harmony_tools.c
            schema_references.c template_files.c template_messages.c template_probes.c
            template_turns.c turn_markers.c)
target_link_libraries(sluice_chat PUBLIC sluice_tokenizer sluice_json_file
                      PRIVATE sluice_jinja PkgConfig::TOKENIZER_LIBRARIES)
add_subdirectory(reply)
