add_library(sluice_kvcache STATIC id_pool.c kv_cache.c)
target_link_libraries(sluice_kvcache PUBLIC sluice_base)
