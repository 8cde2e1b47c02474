# What `cmake --install` gives. Nothing in it names its own place, so it can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS kerf)
install(PROGRAMS python/_kerf_verify.py TYPE BIN RENAME kerf-verify)
install(TARGETS kerf_shared kerf_static EXPORT kerf INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/kerf TYPE INCLUDE)

# Before 1.0, a minor version may change the API.
write_basic_package_version_file(kerf-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT kerf FILE kerf-targets.cmake NAMESPACE kerf::
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/kerf)
install(FILES cmake/kerf-config.cmake ${PROJECT_BINARY_DIR}/kerf-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/kerf)

file(RELATIVE_PATH libdir_to_includedir
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_needs " " static_flags)
configure_file(cmake/kerf.pc.in kerf.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kerf.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The licences of what is linked in, from where Debian keeps them. Other arguments go to install().
function(kerf_install_licences folder)
    foreach(package IN LISTS linked_packages)
        file(REAL_PATH /usr/share/doc/${package}/copyright licence)
        if(EXISTS ${licence})
            install(FILES ${licence} DESTINATION ${folder} RENAME ${package}.txt ${ARGN})
        else()
            install(CODE "message(WARNING \"Add the licence of ${package} to ${folder}.\")" ${ARGN})
        endif()
    endforeach()
endfunction()

install(FILES LICENSE TYPE DOC)
kerf_install_licences(${CMAKE_INSTALL_DOCDIR}/licenses)
