# Runs on installing: copies into the wheel the libraries that libkerf.so needs, but for the C
# library's. They get names of their own, since a process loads only one library of each name.

find_program(patchelf patchelf REQUIRED)
set(package $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/kerf)

function(patch file)
    execute_process(COMMAND ${patchelf} ${ARGN} ${package}/${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${package}/libkerf.so RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld[-0-9]" "^lib(c|m|dl|rt|pthread)\\.")

set(files kerf libkerf.so)
set(renamings --replace-needed ${kerf_soname} libkerf.so)
foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    string(REGEX REPLACE "^lib" "libkerf-" own_name ${name})
    file(REAL_PATH ${library} original)
    configure_file(${original} ${package}/${own_name} COPYONLY NO_SOURCE_PERMISSIONS)
    patch(${own_name} --set-soname ${own_name})
    list(APPEND files ${own_name})
    list(APPEND renamings --replace-needed ${name} ${own_name})
endforeach()

foreach(file IN LISTS files)
    patch(${file} ${renamings})
    patch(${file} --force-rpath --set-rpath $ORIGIN)
endforeach()
