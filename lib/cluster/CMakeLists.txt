rdmactl_library(compare/cabling.cpp compare/compare.cpp compare/topology.cpp doctor/doctor.cpp
  history/history.cpp history/job.cpp launch/ask.cpp launch/launcher.cpp launch/protocol.cpp launch/targets.cpp
  mesh/acceptance.cpp mesh/agent.cpp mesh/agent_pool.cpp mesh/blame.cpp mesh/blame_fabric.cpp mesh/blame_flows.cpp
  mesh/blame_rails.cpp mesh/flow_log.cpp mesh/page.cpp mesh/picture.cpp mesh/rail_log.cpp mesh/results.cpp
  mesh/rounds.cpp mesh/router_map.cpp mesh/run.cpp)
batch_by_folder()

# The page is compiled in as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS mesh/page.html)
file(READ mesh/page.html page)
file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(cluster PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
