add_library(sluice_test_simulation STATIC audit.c fake_device.c fake_matcher.c simulation.c)
target_link_libraries(sluice_test_simulation PUBLIC sluice_scheduler PkgConfig::CMOCKA)
target_link_options(sluice_test_simulation INTERFACE
  LINKER:--wrap=matcher_create,--wrap=matcher_free,--wrap=matcher_mask,--wrap=matcher_advance
  LINKER:--wrap=matcher_collect_steps)

sluice_test(scheduler_test sluice_test_simulation)
sluice_test(prefix_cache_test sluice_test_simulation)
sluice_test(queues_test sluice_scheduler)
sluice_test(simulation_test sluice_test_simulation)
sluice_test(sizing_test sluice_scheduler)
sluice_test(engine_test sluice_scheduler)
target_link_options(engine_test PRIVATE -Wl,--wrap=device_open)
sluice_test(mask_turns_test sluice_scheduler)
