# kerf::blas is a private copy of OpenBLAS's archive, which calls src/base/blas.c for its memory and
# its choice of kernels.

set(blas_edits "")
foreach(function IN ITEMS malloc free getenv)
    list(APPEND blas_edits --redefine-sym=${function}=kr_blas_${function})
endforeach()

# A weak reference takes nothing from an archive, so the kernels that blas.c never chooses stay out.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
    foreach(kernels IN ITEMS PRESCOTT SANDYBRIDGE HASWELL SKYLAKEX ARMV8)
        list(APPEND blas_edits --weaken-symbol=!gotoblas_${kernels})
    endforeach()
    list(APPEND blas_edits --wildcard --weaken-symbol=gotoblas_[A-Z]*)
endif()

set(blas_archive ${PROJECT_BINARY_DIR}/libkerf-blas.a)
add_custom_command(OUTPUT ${blas_archive}
    COMMAND ${CMAKE_OBJCOPY} ${blas_edits} ${KERF_OPENBLAS_LIBRARY} ${blas_archive}
    DEPENDS ${KERF_OPENBLAS_LIBRARY}
    COMMENT "Making a private copy of OpenBLAS"
    VERBATIM)
add_custom_target(blas_archive DEPENDS ${blas_archive})

add_library(kerf::blas STATIC IMPORTED)
add_dependencies(kerf::blas blas_archive)
get_target_property(blas_headers kerf::openblas INTERFACE_INCLUDE_DIRECTORIES)
set_target_properties(kerf::blas PROPERTIES IMPORTED_LOCATION ${blas_archive}
                                            INTERFACE_INCLUDE_DIRECTORIES ${blas_headers})
