# Makes a library of each folder in RDMACTL_LAYERS, and fails the build on an include that points up.

# In a folder's CMakeLists.txt, with its sources.
function(rdmactl_library)
  add_library(${layer} STATIC ${ARGN})
  target_link_libraries(${layer} PUBLIC ${layer_below})
endfunction()

foreach(layer ${RDMACTL_LAYERS})
  add_subdirectory(lib/${layer})
  set(layer_below ${layer})
endforeach()
add_library(all-layers ALIAS ${layer_below})

add_custom_target(check-includes VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DLAYERS=${RDMACTL_LAYERS}" -DLIB=${PROJECT_SOURCE_DIR}/lib
          -P ${CMAKE_CURRENT_LIST_DIR}/CheckIncludes.cmake)
add_dependencies(base check-includes)
