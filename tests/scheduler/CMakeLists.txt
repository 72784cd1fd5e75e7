add_library(sluice_test_simulation STATIC fake_device.c simulation.c)
target_link_libraries(sluice_test_simulation PUBLIC sluice_scheduler PkgConfig::CMOCKA)

sluice_test(scheduler_test sluice_test_simulation)
sluice_test(simulation_test sluice_test_simulation)
sluice_test(sizing_test sluice_scheduler)
sluice_test(engine_test sluice_scheduler)
target_link_options(engine_test PRIVATE -Wl,--wrap=device_open)
