rdmactl_library(adapter_settings.cpp apply.cpp changes.cpp ipoib_settings.cpp kernel_users.cpp losses.cpp observe.cpp
  plan_start.cpp plan_stop.cpp restore_ipoib.cpp saved.cpp settings.cpp steps.cpp
  setup/owner.cpp setup/plan.cpp setup/setup.cpp setup/write.cpp)
