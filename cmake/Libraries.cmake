# The libraries that other programs link. Each exports only the functions of include/kerf, and has
# nanopb and OpenBLAS inside.

# Hidden visibility alone would not do: GCC exports every function that has target_clones.
file(GLOB public_headers CONFIGURE_DEPENDS include/kerf/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})
set(exports "")
foreach(header IN LISTS public_headers)
    file(READ ${header} text)
    string(REGEX MATCHALL "\n[a-z][a-z0-9_ *]*[ *]kr_[a-z0-9_]+\\(" functions "${text}")
    list(FILTER functions EXCLUDE REGEX "^\n(static|typedef) ")
    list(TRANSFORM functions REPLACE ".*[ *](kr_[a-z0-9_]+)\\($" "\\1")
    list(APPEND exports ${functions})
endforeach()
list(JOIN exports "\n" export_lines)
file(CONFIGURE OUTPUT exports.txt CONTENT "${export_lines}\n")
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: ${exports}; local: *; };\n")

add_library(kerf_shared SHARED $<TARGET_OBJECTS:libkerf>)
set_target_properties(kerf_shared PROPERTIES OUTPUT_NAME kerf EXPORT_NAME kerf
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${PROJECT_BINARY_DIR}/exports.map)
target_link_libraries(kerf_shared PRIVATE kerf::nanopb kerf::blas kerf::shared_jpeg
                      kerf::shared_png kerf::shared_zlib kerf::shared_jansson m Threads::Threads)
target_link_options(kerf_shared PRIVATE LINKER:--version-script=exports.map LINKER:--no-undefined)

# Only within one object can the symbols that the files share be made local.
add_custom_command(OUTPUT kerf.o
    COMMAND ${CMAKE_LINKER} -r -d -o kerf.o --whole-archive $<TARGET_FILE:libkerf>
            --no-whole-archive $<TARGET_FILE:kerf::nanopb> $<TARGET_FILE:kerf::blas>
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbols=exports.txt --remove-section=.group kerf.o
    DEPENDS libkerf ${PROJECT_BINARY_DIR}/exports.txt
    COMMENT "Linking the library into one object"
    VERBATIM)
set(static_needs -ljpeg -lpng -lz -ljansson -lm -pthread)
add_library(kerf_static STATIC ${PROJECT_BINARY_DIR}/kerf.o)
set_target_properties(kerf_static PROPERTIES OUTPUT_NAME kerf EXPORT_NAME static LINKER_LANGUAGE C)
target_link_libraries(kerf_static INTERFACE ${static_needs})
