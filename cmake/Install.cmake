# Everything that is installed besides the programs.

set(RDMACTL_UNITDIR lib/systemd/system CACHE STRING "Where systemd units go")

# Units name the programs as @CMAKE_INSTALL_FULL_BINDIR@/... and @RDMACTL_LIBEXECDIR@/...
file(GLOB units CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     units/systemd/*.service units/systemd/*.socket)
foreach(unit ${units})
  configure_file(${unit} ${unit} @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${unit} DESTINATION ${RDMACTL_UNITDIR})
endforeach()
install(CODE "
  set(wants \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${RDMACTL_UNITDIR}/nfs-server.service.wants\")
  file(MAKE_DIRECTORY \"\${wants}\")
  file(CREATE_LINK ../rdmactl-nfs.service \"\${wants}/rdmactl-nfs.service\" SYMBOLIC)")
install(FILES units/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME rdmactl.conf)
install(FILES units/systemd/tmpfiles.conf DESTINATION lib/tmpfiles.d RENAME rdmactl.conf)

install(PROGRAMS units/packaging/retire DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdmactl)
install(FILES etc/completion/rdmactl.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME rdmactl)
install(FILES etc/completion/rdmactl.zsh
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions RENAME _rdmactl)

# A reinstall from source must not overwrite an edited file.
install(CODE "
  if(NOT EXISTS \"\$ENV{DESTDIR}/etc/rdma/rdma.conf\")
    file(INSTALL \"${PROJECT_SOURCE_DIR}/etc/rdma.conf\" DESTINATION /etc/rdma)
  endif()")

install(DIRECTORY etc/examples DESTINATION ${CMAKE_INSTALL_DOCDIR} USE_SOURCE_PERMISSIONS)
install(FILES etc/rdma.conf DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN man EXCLUDE)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
