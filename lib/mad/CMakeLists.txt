rdmactl_library(fabric.cpp link.cpp manager.cpp neighbour.cpp smp.cpp)
