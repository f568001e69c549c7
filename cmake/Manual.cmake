# Compressed man pages and changelog. rdmactl(1) gets its commands from the program itself.

set(out ${CMAKE_CURRENT_BINARY_DIR})
set(man ${PROJECT_SOURCE_DIR}/docs/man)
add_custom_command(OUTPUT rdmactl.1 DEPENDS rdmactl ${man}/rdmactl.1 VERBATIM
  COMMAND rdmactl manual > commands.roff
  COMMAND sed "/The build inserts/r commands.roff" ${man}/rdmactl.1 > rdmactl.1)

foreach(source ${out}/rdmactl.1 ${man}/rdma.conf.5 ${man}/rdmactld.8
               ${PROJECT_SOURCE_DIR}/units/packaging/changelog)
  get_filename_component(name ${source} NAME)
  add_custom_command(OUTPUT ${name}.gz DEPENDS ${source} COMMAND gzip -9nc ${source} > ${name}.gz)
  list(APPEND compressed ${out}/${name}.gz)
  if(name MATCHES "[.]([0-9])$")
    install(FILES ${out}/${name}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${CMAKE_MATCH_1})
  else()
    install(FILES ${out}/${name}.gz DESTINATION ${CMAKE_INSTALL_DOCDIR})
  endif()
endforeach()
add_custom_target(manual ALL DEPENDS ${compressed})
