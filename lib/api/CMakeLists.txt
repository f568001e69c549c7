rdmactl_library(client.cpp)
