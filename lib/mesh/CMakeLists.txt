rdmactl_library(agent.cpp agent_pool.cpp blame.cpp blame_fabric.cpp blame_rails.cpp launcher.cpp
  launcher_process.cpp picture.cpp rail_log.cpp results.cpp rounds.cpp targets.cpp)

# The page is compiled in as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page)
file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(mesh PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
