rdmactl_library(meter.cpp rates.cpp users.cpp)
