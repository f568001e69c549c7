rdmactl_program(rdmactl-opensm SOURCES main.cpp
  USES sm PkgConfig::systemd PkgConfig::mnl PkgConfig::ibumad PkgConfig::ibmad)
