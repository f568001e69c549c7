rdmactl_library(admission.cpp boot.cpp control.cpp handover.cpp instance.cpp partitions.cpp pkeys.cpp
  running.cpp starting.cpp rules.cpp settings.cpp status.cpp turn.cpp verdict.cpp)
