# The Python package. build/python has it as links, laid out as in the wheel.

set(package ${PROJECT_BINARY_DIR}/python/kerf)
file(GLOB modules CONFIGURE_DEPENDS python/kerf/*.py python/kerf/*.pyi python/kerf/py.typed)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS modules ITEMS ${PROJECT_BINARY_DIR}/libkerf.so ${PROJECT_BINARY_DIR}/kerf)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
