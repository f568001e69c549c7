rdmactl_library(jobenv.cpp libraries.cpp)
