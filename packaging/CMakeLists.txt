# What an installation holds besides the programs, and the Debian packages made of it.
include(CMakePackageConfigHelpers)

add_custom_command(OUTPUT sluice.1.gz
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/write_man_page.sh $<TARGET_FILE:sluice> > sluice.1
  COMMAND gzip --best --no-name --force sluice.1
  DEPENDS sluice write_man_page.sh)
add_custom_target(man-page ALL DEPENDS sluice.1.gz)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sluice.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME sluice)
install(FILES sluice.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# Both descriptions of the attention library find it from where they lie, so any prefix will do.
file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(sluice-attention.pc.in sluice-attention.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sluice-attention.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sluice)
install(EXPORT sluice NAMESPACE sluice:: FILE sluice-config.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(sluice-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sluice-config-version.cmake DESTINATION ${cmake_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The sluice authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "LLM inference server")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
# Left to itself, CPack ignores a component's settings when there is only one.
get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)

set(CPACK_DEBIAN_SERVER_PACKAGE_NAME sluice)
set(CPACK_DEBIAN_SERVER_DESCRIPTION "Serves a language model over an OpenAI-compatible API.
Includes the attention library with its header.")
set(CPACK_DEBIAN_SERVER_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA postinst prerm shlibs triggers)
list(TRANSFORM CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA PREPEND
     ${CMAKE_CURRENT_SOURCE_DIR}/debian/)

# Apart, so that a machine with no GPU needs nothing of NVIDIA's. cuBLASLt is no dependency, because
# it often comes from an installer and not from a package.
set(CPACK_DEBIAN_CUDA_PACKAGE_NAME sluice-cuda)
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The GPU backend. It needs NVIDIA's driver and cuBLASLt 13.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "sluice (= ${PROJECT_VERSION}), libstdc++6")

include(CPack)
