add_library(daemon STATIC hotplug.cpp journal.cpp loop.cpp methods.cpp monitor.cpp
  recorder.cpp route.cpp server.cpp upkeep.cpp workers.cpp)
set_source_files_properties(journal.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(daemon PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(daemon PUBLIC all-layers)

rdmactl_program(rdmactld SOURCES main.cpp
  USES daemon PkgConfig::systemd PkgConfig::udev PkgConfig::kmod PkgConfig::mnl PkgConfig::ibumad
  PkgConfig::ibmad)
