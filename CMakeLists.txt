cmake_minimum_required(VERSION 3.21)
project(kerf VERSION 0.1.0 LANGUAGES C)

option(KERF_WERROR "Treat compiler warnings as errors" OFF)
option(KERF_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KERF_UNIT_TESTS "Build the unit tests (needs cmocka)" OFF)
option(KERF_FUZZERS "Build the fuzzers (needs clang)" OFF)
option(KERF_COVERAGE "Count the lines that run, for llvm-cov (needs clang)" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
include(cmake/OpenBLAS.cmake)

add_compile_definitions(_DEFAULT_SOURCE _POSIX_C_SOURCE=200809L)
# Fused multiply-adds would make folded constants depend on the compiler and the processor.
add_compile_options(-ffp-contract=off)
# Nothing reads the floating-point flags, or errno after a square root. Keeping them exact stops GCC
# vectorizing any selection.
add_compile_options(-fno-trapping-math -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wno-missing-field-initializers)
if(KERF_WERROR)
    add_compile_options(-Werror)
endif()
if(KERF_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
    add_compile_definitions(KR_SANITIZE)
endif()
if(KERF_COVERAGE)
    # Every process adds to one of a few files, which is far quicker than gcov's file per source.
    set(counting -fprofile-instr-generate=${PROJECT_BINARY_DIR}/profiles/%4m.profraw)
    add_compile_options(${counting} -fcoverage-mapping)
    add_link_options(${counting})
endif()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c)
list(FILTER library_sources EXCLUDE REGEX "^src/cli/")
# The tree's own programs link this archive. Those that others link are made of the same objects.
add_library(libkerf STATIC ${library_sources})
set_target_properties(libkerf PROPERTIES OUTPUT_NAME kerf-internal POSITION_INDEPENDENT_CODE ON
                                         C_VISIBILITY_PRESET hidden)
set_source_files_properties(src/api/job.c PROPERTIES
                            COMPILE_DEFINITIONS KR_VERSION="${PROJECT_VERSION}")
target_include_directories(libkerf PUBLIC include PRIVATE src)
target_link_libraries(libkerf PRIVATE kerf::nanopb kerf::blas kerf::jpeg kerf::png kerf::zlib
                                      kerf::jansson m Threads::Threads)
include(cmake/Page.cmake)

file(GLOB program_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(kerf ${program_sources})
target_link_libraries(kerf PRIVATE libkerf)

file(GLOB example_sources CONFIGURE_DEPENDS examples/*.c)
foreach(source IN LISTS example_sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY examples)
    target_link_libraries(${name} PRIVATE libkerf)
endforeach()

foreach(tool IN ITEMS list_operators list_tensor_ops)
    add_executable(${tool} tools/${tool}.c)
    target_include_directories(${tool} PRIVATE src)
    target_link_libraries(${tool} PRIVATE libkerf)
endforeach()

add_executable(time_calls bench/time_calls.c)
target_link_libraries(time_calls PRIVATE libkerf)

if(NOT KERF_SANITIZE)
    include(cmake/Libraries.cmake)
    include(cmake/Install.cmake)
    include(cmake/Python.cmake)
endif()

if(KERF_UNIT_TESTS)
    enable_testing()
    include(cmake/UnitTests.cmake)
endif()
if(KERF_FUZZERS)
    target_compile_options(libkerf PRIVATE -fsanitize=fuzzer-no-link)
    include(cmake/Fuzzers.cmake)
endif()
