rdmactl_library(catalogue.cpp cm_defaults.cpp counters.cpp dcb.cpp devices.cpp distribution.cpp ethtool.cpp
  firmware.cpp functions.cpp gids.cpp interfaces.cpp ipoib.cpp kernel_log.cpp lldp.cpp marker.cpp modules.cpp
  netlink.cpp network.cpp nldev.cpp pci.cpp platform.cpp processes.cpp qos.cpp refusals.cpp roles.cpp
  routing.cpp storage.cpp sysctls.cpp systemd.cpp transceiver.cpp verbs.cpp vpd.cpp)
