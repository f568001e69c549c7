rdmactl_library(interface.cpp isolate.cpp message.cpp)
