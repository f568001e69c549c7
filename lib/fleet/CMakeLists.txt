rdmactl_library(api)
