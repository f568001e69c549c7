rdmactl_library(catalogue.cpp counters.cpp devices.cpp distribution.cpp marker.cpp modules.cpp
  netlink.cpp network.cpp nldev.cpp processes.cpp systemd.cpp verbs.cpp)
