cmake_minimum_required(VERSION 3.20)
project(rdmactl VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Start, check and prove the RDMA stack of a Linux host")

option(RDMACTL_TESTS "Build the tests" ON)
option(RDMACTL_WERROR "Treat warnings as errors" OFF)
option(RDMACTL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RDMACTL_STATIC_RUNTIME "Link the CLI with a static libstdc++, for a faster start" ON)
option(RDMACTL_FUZZ "Build the libFuzzer targets (needs clang)" OFF)

if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT)
  set(CMAKE_INSTALL_PREFIX /usr CACHE PATH "Installation prefix" FORCE)
endif()
include(GNUInstallDirs)
include(cmake/Toolchain.cmake)

find_package(PkgConfig REQUIRED)
# Each program names the system libraries that it may use, so that it cannot gain one unnoticed.
add_library(system-libraries INTERFACE)
foreach(name systemd kmod mnl ibverbs rdmacm ibumad ibmad)
  pkg_check_modules(${name} REQUIRED IMPORTED_TARGET GLOBAL lib${name})
  include_directories(SYSTEM ${${name}_INCLUDE_DIRS})
  target_link_libraries(system-libraries INTERFACE PkgConfig::${name})
endforeach()
if(RDMACTL_SANITIZE OR RDMACTL_FUZZ)
  link_libraries(system-libraries) # instrumentation keeps unused code alive
endif()
find_package(nlohmann_json 3.9 REQUIRED)
find_package(tl-expected REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)

set(RDMACTL_LIBEXECDIR ${CMAKE_INSTALL_FULL_LIBEXECDIR}/rdmactl)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The folders of lib/, from the bottom up. Each may include only those before it.
set(RDMACTL_LAYERS
    base
    finding varlink config
    host mad api
    health
    probe memlock packages sm stack fabric
    vma mesh status metrics monitor doctor snapshot)
include(cmake/Layers.cmake)

add_subdirectory(cli)
add_subdirectory(daemon)

if(RDMACTL_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/release)
  add_subdirectory(tests/lab)
  add_subdirectory(tests/bench)
endif()
if(RDMACTL_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

include(cmake/Install.cmake)
include(cmake/Package.cmake)
