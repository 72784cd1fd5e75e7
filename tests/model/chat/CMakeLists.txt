add_subdirectory(jinja)

sluice_test(harmony_prompt_test sluice_chat)
