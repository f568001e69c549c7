rdmactl_library(drops.cpp facts.cpp gather.cpp history.cpp observe.cpp privacy.cpp profile.cpp rules.cpp
  traits.cpp verdict.cpp rules/access.cpp rules/adapters.cpp rules/baseline.cpp rules/cables.cpp
  rules/devices.cpp rules/ipoib.cpp rules/jobs.cpp rules/links.cpp rules/memlock.cpp rules/monitor.cpp
  rules/pci.cpp rules/ports.cpp rules/probes.cpp rules/qos.cpp rules/sandbox.cpp rules/stack.cpp
  rules/storage.cpp rules/subnet.cpp sources/cables.cpp sources/host.cpp sources/image.cpp sources/ipoib.cpp
  sources/process.cpp sources/readiness.cpp sources/responder.cpp sources/sandbox.cpp sources/storage.cpp)
