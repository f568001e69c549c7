rdmactl_library(finding.cpp)
