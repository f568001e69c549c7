rdmactl_library(history.cpp)
