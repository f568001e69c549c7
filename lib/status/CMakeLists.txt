rdmactl_library(status.cpp)
