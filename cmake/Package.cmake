# CPack settings. One .deb, built on Debian 12, installs on Debian 12 and 13.

set(CPACK_PACKAGE_CONTACT "The rdmactl authors <maintainers@rdmactl.example>")
set(CPACK_PACKAGE_DESCRIPTION
    "rdmactl starts and stops the InfiniBand, RoCE or iWARP stack from rdma.conf,
runs the opensm subnet manager, checks and edits memlock limits, and proves the
fabric with RC pingpong probes.")
set(CPACK_PACKAGING_INSTALL_PREFIX ${CMAKE_INSTALL_PREFIX})
set(CPACK_SET_DESTDIR ON)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd, ibverbs-providers")
if(RDMACTL_TOOLCHAIN) # tools/check-symbols holds the programs to these
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS
         ", libc6 (>= 2.28), libsystemd0 (>= 239), libudev1, libkmod2, libmnl0, "
         "libibverbs1 (>= 32), librdmacm1, libibumad3, libibmad5")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "rdma-core, dbus")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "opensm, clustershell, lldpd")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA CONFIGURE_DEPENDS units/packaging/deb/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE MIT)
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_REQUIRES systemd)
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${PROJECT_SOURCE_DIR}/units/packaging/rpm/post)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${PROJECT_SOURCE_DIR}/units/packaging/rpm/preun)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/rdma/rdma.conf")
# Other packages own these directories.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    /etc/rdma /usr/libexec /usr/lib/systemd /usr/lib/systemd/system /usr/lib/sysusers.d
    /usr/lib/tmpfiles.d /usr/share/bash-completion /usr/share/bash-completion/completions
    /usr/share/man /usr/share/man/man1 /usr/share/man/man5 /usr/share/man/man8 /usr/share/zsh)

include(CPack)
