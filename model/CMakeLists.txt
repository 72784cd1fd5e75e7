add_library(sluice_json_file STATIC json_file.c json_pointer.c)
target_link_libraries(sluice_json_file PUBLIC sluice_json)

add_library(sluice_model STATIC checkpoint.c config.c config_layers.c config_value.c dummy_weights.c
            expert_tensors.c family.c model.c rope.c safetensors.c self_check.c settings.c
            shard_index.c tensor_walk.c)
target_link_libraries(sluice_model PUBLIC sluice_json_file PRIVATE sluice_reference)

add_subdirectory(chat)
add_subdirectory(grammar)
add_subdirectory(hub)
add_subdirectory(tokenizer)
