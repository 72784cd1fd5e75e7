sluice_test(test_options sluice_server)
sluice_test(test_output sluice_server)
sluice_test(test_request sluice_server)

# The server with a device that breaks, for the end-to-end tests.
add_executable(sluice-failing ${PROJECT_SOURCE_DIR}/server/main.c failing_device.c)
target_link_libraries(sluice-failing PRIVATE sluice_server)
target_link_options(sluice-failing PRIVATE LINKER:--wrap=model_wait)
