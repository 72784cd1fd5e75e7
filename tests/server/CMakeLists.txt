sluice_test(options_test sluice_server)
sluice_test(output_test sluice_server)
sluice_test(request_test sluice_server)

# The server with a device that breaks, for the end-to-end tests.
add_executable(sluice-failing ${PROJECT_SOURCE_DIR}/server/main.c failing_device.c)
target_link_libraries(sluice-failing PRIVATE sluice_server sluice_client)
target_link_options(sluice-failing PRIVATE LINKER:--wrap=model_submit)

# The server with a model that says what a test tells it to.
add_executable(sluice-scripted ${PROJECT_SOURCE_DIR}/server/main.c scripted_model.c)
target_link_libraries(sluice-scripted PRIVATE $<TARGET_PROPERTY:sluice,LINK_LIBRARIES>)
target_link_options(sluice-scripted PRIVATE LINKER:--wrap=model_submit)
