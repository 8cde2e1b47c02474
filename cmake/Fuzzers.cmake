# Each tests/fuzz/fuzz_NAME.c is a libFuzzer program, fuzz/NAME; the other files support them all.

file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
add_library(fuzz_support STATIC tests/fuzz/harness.c tests/fuzz/message.c)
target_include_directories(fuzz_support PUBLIC src)
target_link_libraries(fuzz_support PUBLIC libkerf kerf::nanopb)

foreach(source IN LISTS fuzzer_sources)
    get_filename_component(target ${source} NAME_WE)
    string(REPLACE fuzz_ "" name ${target})
    add_executable(${target} ${source})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY fuzz OUTPUT_NAME ${name})
    target_link_libraries(${target} PRIVATE fuzz_support)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()
