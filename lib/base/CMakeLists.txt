rdmactl_library(account.cpp build.cpp child.cpp deadline.cpp debug.cpp error.cpp files.cpp
  forked.cpp format.cpp json.cpp nodeset.cpp output.cpp remedy.cpp replace.cpp text.cpp text_file.cpp
  times.cpp)
target_link_libraries(base PUBLIC tl::expected nlohmann_json::nlohmann_json)
target_include_directories(base PUBLIC ${PROJECT_SOURCE_DIR}/lib ${RDMACTL_GENERATED})
target_include_directories(base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
set_source_files_properties(build.cpp PROPERTIES COMPILE_DEFINITIONS
  "RDMACTL_VERSION=\"${PROJECT_VERSION}\";RDMACTL_LIBEXECDIR=\"${RDMACTL_LIBEXECDIR}\"")
set_source_files_properties(format.cpp json.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
