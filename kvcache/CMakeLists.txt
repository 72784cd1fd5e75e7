add_library(sluice_kvcache STATIC id_pool.c kv_cache.c page_store.c prefix_index.c)
target_link_libraries(sluice_kvcache PUBLIC sluice_base)
