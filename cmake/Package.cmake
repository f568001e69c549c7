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
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd, ibverbs-providers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "rdma-core, dbus")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "opensm, clustershell")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA CONFIGURE_DEPENDS units/deb/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)
