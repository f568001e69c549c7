rdmactl_library(collect.cpp drops.cpp facts.cpp history.cpp privacy.cpp profile.cpp rules.cpp
  rules_access.cpp rules_adapters.cpp rules_baseline.cpp rules_jobs.cpp rules_links.cpp rules_monitor.cpp
  rules_pci.cpp rules_ports.cpp rules_qos.cpp rules_stack.cpp rules_subnet.cpp sources_host.cpp
  sources_process.cpp sources_readiness.cpp sources_responder.cpp verdict.cpp)
