rdmactl_library(catalogue.cpp devices.cpp distribution.cpp health_access.cpp health_ports.cpp
  health_stack.cpp marker.cpp modules.cpp netlink.cpp network.cpp nldev.cpp processes.cpp
  systemd.cpp verbs.cpp)
