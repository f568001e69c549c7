# rdmactl_program(NAME SOURCES FILE... USES TARGET...): one of the programs that rdmactl starts.
function(rdmactl_program name)
  cmake_parse_arguments(program "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${program_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${program_USES})
  install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdmactl)
endfunction()

foreach(program rdmactld rdmactl-opensm rdmactl-probe rdmactl-verbs)
  add_subdirectory(${program})
endforeach()
