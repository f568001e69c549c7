rdmactl_library(fabric.cpp manager.cpp smp.cpp)
