rdmactl_library(collect.cpp facts.cpp history.cpp rules.cpp rules_access.cpp rules_links.cpp
  rules_monitor.cpp rules_ports.cpp rules_stack.cpp rules_subnet.cpp sources_host.cpp sources_process.cpp
  sources_responder.cpp)
