# The libraries that other programs link. Each exports only the functions of include/kerf.

# nanopb, BLIS and zlib are inside.
add_library(kerf_shared SHARED $<TARGET_OBJECTS:libkerf>)
set_target_properties(kerf_shared PROPERTIES OUTPUT_NAME kerf VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(kerf_shared PRIVATE kerf::nanopb kerf::blis kerf::zlib kerf::shared_turbojpeg
                                          kerf::shared_png kerf::shared_jansson m Threads::Threads)
target_link_options(kerf_shared PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
