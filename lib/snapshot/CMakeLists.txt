set(vocabulary ${CMAKE_CURRENT_BINARY_DIR}/vocabulary.cpp)
set(script ${PROJECT_SOURCE_DIR}/cmake/Vocabulary.cmake)
file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/lib/*.[ch]pp)
add_custom_command(OUTPUT ${vocabulary} DEPENDS ${script} ${sources} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DLIB=${PROJECT_SOURCE_DIR}/lib -DOUTPUT=${vocabulary} -P ${script})
set_source_files_properties(${vocabulary} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

rdmactl_library(baseline.cpp compare.cpp gather.cpp redact.cpp redactor.cpp scrambler.cpp
  snapshot.cpp ${vocabulary})
