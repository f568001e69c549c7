rdmactl_library(config.cpp keys.cpp opensm_conf.cpp syntax.cpp)
