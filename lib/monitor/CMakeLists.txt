rdmactl_library(tick.cpp updates.cpp)
