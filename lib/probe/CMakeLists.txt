rdmactl_library(api PkgConfig::ibverbs PkgConfig::rdmacm)
