rdmactl_library(fabric.cpp link.cpp manager.cpp neighbour.cpp readings.cpp smp.cpp topology.cpp)
