# The Python package: in build/python as links, and in the wheel as the component "wheel".

set(package ${PROJECT_BINARY_DIR}/python/kerf)
file(GLOB modules CONFIGURE_DEPENDS python/kerf/*.py python/kerf/*.pyi python/kerf/py.typed
     python/kerf/verification)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS modules ITEMS ${PROJECT_BINARY_DIR}/libkerf.so ${PROJECT_BINARY_DIR}/kerf)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/_kerf_command.py ${package}/../_kerf_command.py
     SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/_kerf_verify.py ${PROJECT_BINARY_DIR}/kerf-verify
     SYMBOLIC)

# The wheel's command uses the shared library, which is then stored only once.
add_executable(kerf_wheel_command ${program_sources})
target_include_directories(kerf_wheel_command PRIVATE include)
target_link_libraries(kerf_wheel_command PRIVATE kerf_shared)

set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:kerf_wheel_command> DESTINATION kerf RENAME kerf ${in_wheel})
install(PROGRAMS $<TARGET_FILE:kerf_shared> DESTINATION kerf RENAME libkerf.so ${in_wheel})
install(PROGRAMS python/_kerf_verify.py DESTINATION kerf RENAME kerf-verify ${in_wheel})
install(FILES python/_kerf_command.py DESTINATION . ${in_wheel})
install(CODE "set(kerf_soname $<TARGET_SONAME_FILE_NAME:kerf_shared>)" ${in_wheel})
install(SCRIPT cmake/BundleLibraries.cmake ${in_wheel})
kerf_install_licences(kerf/licenses ${in_wheel})
