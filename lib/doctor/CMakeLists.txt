rdmactl_library(checks.cpp doctor.cpp vantage.cpp)
