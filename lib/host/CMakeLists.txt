rdmactl_library(config)
