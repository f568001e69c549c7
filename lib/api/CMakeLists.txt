rdmactl_library(client.cpp history.cpp)
