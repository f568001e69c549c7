rdmactl_library(api memlock sm)
