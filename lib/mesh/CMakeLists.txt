rdmactl_library(agent.cpp blame.cpp engine.cpp launcher.cpp picture.cpp relay.cpp results.cpp
  rounds.cpp)

# The page is compiled in as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page)
file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(mesh PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
