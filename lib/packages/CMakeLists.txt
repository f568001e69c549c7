rdmactl_library(memlock stack)
