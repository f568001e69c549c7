rdmactl_library(drops.cpp facts.cpp gather.cpp history.cpp moment.cpp notes.cpp observe.cpp privacy.cpp
  profile.cpp recording.cpp rules.cpp traits.cpp verdict.cpp worked.cpp
  rules/access.cpp rules/adapters.cpp rules/baseline.cpp rules/cables.cpp
  rules/devices.cpp rules/ipoib.cpp rules/jobs.cpp rules/links.cpp rules/memlock.cpp rules/monitor.cpp
  rules/pci.cpp rules/ports.cpp rules/probes.cpp rules/qos.cpp rules/sandbox.cpp rules/setup.cpp
  rules/stack.cpp rules/storage.cpp rules/subnet.cpp rules/worked.cpp
  setup/differences.cpp setup/ledger.cpp setup/rail_tables.cpp setup/setting.cpp setup/state.cpp
  sources/cables.cpp sources/host.cpp sources/image.cpp sources/ipoib.cpp
  sources/process.cpp sources/readiness.cpp sources/responder.cpp sources/sandbox.cpp
  sources/setup.cpp sources/storage.cpp)
# The CLI leaves notes, and must not link what the rest of a batch needs.
set_source_files_properties(notes.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
