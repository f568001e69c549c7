rdmactl_library(metrics.cpp textfile.cpp)
