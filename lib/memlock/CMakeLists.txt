rdmactl_library(api)

# A program of its own, so that neither rdmactl nor rdmactld links libibverbs.
add_executable(rdmactl-verbs helper/main.cpp)
target_link_libraries(rdmactl-verbs PRIVATE base PkgConfig::ibverbs)
install(TARGETS rdmactl-verbs DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdmactl)
