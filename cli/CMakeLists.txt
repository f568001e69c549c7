add_library(cli STATIC commands.cpp image.cpp parse.cpp render.cpp screen.cpp
  session.cpp commands/compare.cpp commands/config.cpp commands/doctor.cpp commands/env.cpp
  commands/explain.cpp commands/fabric.cpp commands/healthcheck.cpp commands/history.cpp
  commands/memlock.cpp commands/mesh.cpp commands/metrics.cpp commands/packages.cpp commands/pingpong.cpp
  commands/probe.cpp commands/reference.cpp commands/sm.cpp commands/snapshot.cpp
  commands/stack.cpp commands/status.cpp commands/top.cpp commands/vma.cpp)
target_include_directories(cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cli PUBLIC all-layers PkgConfig::mnl)
target_include_directories(cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
set_source_files_properties(parse.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(rdmactl main.cpp)
target_link_libraries(rdmactl PRIVATE cli)
# Relocating the shared libstdc++ takes longer than the whole of `status`.
if(RDMACTL_STATIC_RUNTIME AND NOT RDMACTL_SANITIZE AND NOT RDMACTL_FUZZ)
  target_link_options(rdmactl PRIVATE -static-libstdc++ -static-libgcc)
endif()
install(TARGETS rdmactl)

include(${PROJECT_SOURCE_DIR}/cmake/Manual.cmake)
