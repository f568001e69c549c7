rdmactl_library(manager.cpp packages.cpp table.cpp)
