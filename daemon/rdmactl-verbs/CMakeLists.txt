rdmactl_program(rdmactl-verbs SOURCES main.cpp USES varlink PkgConfig::ibverbs ${CMAKE_DL_LIBS})
