rdmactl_library(metrics.cpp)
