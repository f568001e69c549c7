rdmactl_library(config PkgConfig::systemd PkgConfig::kmod PkgConfig::mnl)
