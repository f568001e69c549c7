rdmactl_library(fleet memlock probe stack)
