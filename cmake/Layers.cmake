# Makes a library of each folder in RDMACTL_LAYERS, and fails the build on an include that points up.

# In a folder's CMakeLists.txt, with its sources.
function(rdmactl_library)
  add_library(${layer} STATIC ${ARGN})
  target_link_libraries(${layer} PUBLIC ${layer_below})
endfunction()

# After that, so that a program which needs one sub-folder does not link the others' libraries.
function(batch_by_folder)
  set_target_properties(${layer} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${layer} SOURCES)
  foreach(source ${sources})
    get_filename_component(folder ${layer}/${source} DIRECTORY)
    get_filename_component(group ${folder} NAME)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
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
