rdmactl_library(api)

add_executable(rdmactl-opensm ${PROJECT_SOURCE_DIR}/daemon/opensm/main.cpp)
target_link_libraries(rdmactl-opensm PRIVATE sm PkgConfig::systemd PkgConfig::ibumad PkgConfig::ibmad)
install(TARGETS rdmactl-opensm DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdmactl)
