rdmactl_library(apply.cpp changes.cpp kernel_users.cpp settings.cpp observe.cpp plan_start.cpp plan_stop.cpp
  restore_ipoib.cpp)
