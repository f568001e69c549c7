rdmactl_library(base)
