rdmactl_library(tl::expected)
target_include_directories(base PUBLIC ${PROJECT_SOURCE_DIR}/lib)
target_include_directories(base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
set_source_files_properties(build.cpp PROPERTIES COMPILE_DEFINITIONS
  "RDMACTL_VERSION=\"${PROJECT_VERSION}\";RDMACTL_LIBEXECDIR=\"${RDMACTL_LIBEXECDIR}\"")
set_source_files_properties(format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
