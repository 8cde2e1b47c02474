# Each tests/unit/test_*.c is a program and a CTest entry; the other files there support them all.

file(GLOB test_sources CONFIGURE_DEPENDS tests/unit/test_*.c)
file(GLOB support_sources CONFIGURE_DEPENDS tests/unit/*.c)
list(FILTER support_sources EXCLUDE REGEX "/test_[^/]*$")

add_library(unit_support INTERFACE)
target_include_directories(unit_support INTERFACE src)
target_link_libraries(unit_support INTERFACE libkerf kerf::cmocka kerf::nanopb m)
if(support_sources)
    add_library(unit_objects OBJECT ${support_sources})
    target_link_libraries(unit_objects PRIVATE unit_support)
endif()

add_custom_target(unit_tests)
foreach(source IN LISTS test_sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
    target_link_libraries(${name} PRIVATE unit_support $<TARGET_NAME_IF_EXISTS:unit_objects>)
    add_test(NAME ${name} COMMAND ${name})
    add_dependencies(unit_tests ${name})
endforeach()

# pytest builds these against an installation. Here they only get commands for clang-tidy to read.
file(GLOB packaging_sources CONFIGURE_DEPENDS tests/api/*.c)
add_library(packaging_programs OBJECT EXCLUDE_FROM_ALL ${packaging_sources})
target_include_directories(packaging_programs PRIVATE include)

# The command, with faults where tests/base asks for them.
add_executable(kerf-faulty ${program_sources}
    tests/base/faults/allocations.c tests/base/faults/files.c)
target_link_libraries(kerf-faulty PRIVATE libkerf)
foreach(function IN ITEMS main malloc calloc realloc strdup posix_memalign mmap pthread_create
                          json_loadb posix_fallocate pwrite linkat rename mkdir)
    target_link_options(kerf-faulty PRIVATE LINKER:--wrap=${function})
endforeach()
