rdmactl_library(interface.cpp message.cpp)
