rdmactl_program(rdmactl-probe SOURCES listener.cpp main.cpp pingpong.cpp
  USES probe PkgConfig::systemd PkgConfig::kmod PkgConfig::mnl PkgConfig::ibverbs PkgConfig::rdmacm
  PkgConfig::ibumad PkgConfig::ibmad)
