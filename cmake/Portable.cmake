# A toolchain file, for programs that run from RHEL 8 and Debian 11 on. tools/portable-toolchain
# makes the directory that RDMACTL_TOOLCHAIN names.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES RDMACTL_TOOLCHAIN)
set(libraries ${RDMACTL_TOOLCHAIN}/libraries)

set(CMAKE_CXX_COMPILER ${RDMACTL_TOOLCHAIN}/compiler/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_PREFIX_PATH ${libraries}/usr)
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/usr/lib/x86_64-linux-gnu/pkgconfig:${libraries}/lib/x86_64-linux-gnu/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${libraries})

# Debian 11's libsystemd itself needs a newer glibc. Only its names go into our programs.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,--allow-shlib-undefined")
set(CMAKE_SKIP_RPATH ON CACHE BOOL "The libraries here are only to link against" FORCE)
