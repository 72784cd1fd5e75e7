add_subdirectory(hub)
add_subdirectory(tokenizer)
