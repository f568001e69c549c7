rdmactl_library(api PkgConfig::ibumad PkgConfig::ibmad)

add_executable(rdmactl-opensm ${PROJECT_SOURCE_DIR}/daemon/opensm/main.cpp)
target_link_libraries(rdmactl-opensm PRIVATE sm)
install(TARGETS rdmactl-opensm DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdmactl)
