# The probe_*.cpp files make up rdmactl-probe, and all the others rdmactld.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB probe_sources CONFIGURE_DEPENDS probe_*.cpp)
list(REMOVE_ITEM sources ${probe_sources} ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)

add_library(daemon STATIC ${sources})
set_source_files_properties(journal.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(daemon PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(daemon PUBLIC ${RDMACTL_LIBRARIES})

add_executable(rdmactld main.cpp)
target_link_libraries(rdmactld PRIVATE daemon
  PkgConfig::systemd PkgConfig::kmod PkgConfig::mnl PkgConfig::ibumad PkgConfig::ibmad)
install(TARGETS rdmactld DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdmactl)

add_executable(rdmactl-probe ${probe_sources})
target_include_directories(rdmactl-probe PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rdmactl-probe PRIVATE probe
  PkgConfig::systemd PkgConfig::kmod PkgConfig::mnl PkgConfig::ibverbs PkgConfig::rdmacm)
install(TARGETS rdmactl-probe DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdmactl)
