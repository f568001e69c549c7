rdmactl_library(config.cpp keys.cpp opensm_conf.cpp partitions.cpp syntax.cpp)
