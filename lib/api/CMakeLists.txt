rdmactl_library(client.cpp flows.cpp history.cpp)
