rdmactl_library(tick.cpp)
