rdmactl_library(base PkgConfig::systemd PkgConfig::kmod PkgConfig::mnl)
