rdmactl_library(catalogue.cpp cm_defaults.cpp counters.cpp devices.cpp distribution.cpp ipoib.cpp
  marker.cpp modules.cpp netlink.cpp network.cpp nldev.cpp processes.cpp refusals.cpp roles.cpp systemd.cpp
  verbs.cpp)
