# Finds the system libraries as kerf::NAME targets, and reports all that are missing at once.

set(missing_packages "")
set(linked_packages "")

# SUBDIR is where Debian keeps one of several interchangeable builds. Nothing outside it counts:
# the plain cblas.h belongs to whichever build the system prefers. SHARED is for an archive
# that may not be position-independent: it names the shared library, which is kerf::shared_NAME.
function(kerf_find_dependency name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "PACKAGE;HEADER;LIBRARY;SHARED;SUBDIR" "")
    string(TOUPPER "KERF_${name}" prefix)
    find_path(${prefix}_INCLUDE_DIR ${arg_HEADER})
    find_library(${prefix}_LIBRARY ${arg_LIBRARY} PATH_SUFFIXES ${arg_SUBDIR})
    if(arg_SHARED)
        find_library(${prefix}_SHARED ${arg_SHARED})
    endif()
    if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY OR (arg_SHARED AND NOT ${prefix}_SHARED))
        set(missing_packages ${missing_packages} ${arg_PACKAGE} PARENT_SCOPE)
        return()
    endif()
    set(linked_packages ${linked_packages} ${arg_PACKAGE} PARENT_SCOPE)
    # The headers of an imported target are system headers, so our warnings skip them.
    add_library(kerf::${name} UNKNOWN IMPORTED)
    set_target_properties(kerf::${name} PROPERTIES
        IMPORTED_LOCATION "${${prefix}_LIBRARY}"
        INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}/${arg_SUBDIR}")
    if(arg_SHARED)
        add_library(kerf::shared_${name} UNKNOWN IMPORTED)
        set_target_properties(kerf::shared_${name} PROPERTIES
                              IMPORTED_LOCATION "${${prefix}_SHARED}")
    endif()
endfunction()

kerf_find_dependency(nanopb PACKAGE libnanopb-dev HEADER pb_decode.h LIBRARY libprotobuf-nanopb.a)
kerf_find_dependency(openblas PACKAGE libopenblas-serial-dev HEADER openblas-serial/cblas.h
                     LIBRARY libopenblas.a SUBDIR openblas-serial)
kerf_find_dependency(jpeg PACKAGE libjpeg-dev HEADER jpeglib.h LIBRARY libjpeg.a
                     SHARED libjpeg.so)
kerf_find_dependency(jansson PACKAGE libjansson-dev HEADER jansson.h LIBRARY libjansson.a
                     SHARED libjansson.so)
kerf_find_dependency(png PACKAGE libpng-dev HEADER png.h LIBRARY libpng.a
                     SHARED libpng.so)
kerf_find_dependency(zlib PACKAGE zlib1g-dev HEADER zlib.h LIBRARY libz.a SHARED libz.so)
if(KERF_UNIT_TESTS)
    kerf_find_dependency(cmocka PACKAGE libcmocka-dev HEADER cmocka.h LIBRARY cmocka)
endif()

if(missing_packages)
    list(JOIN missing_packages " " missing_packages)
    message(FATAL_ERROR "Some libraries are missing. On Debian or Ubuntu, install them with:\n"
                        "  sudo apt-get install ${missing_packages}")
endif()

find_package(Threads REQUIRED)
