# For find_package(kerf): the targets kerf::kerf, which is shared, and kerf::static.
include(${CMAKE_CURRENT_LIST_DIR}/kerf-targets.cmake)
