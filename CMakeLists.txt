cmake_minimum_required(VERSION 3.20)
project(rdmactl VERSION 0.3.0 LANGUAGES CXX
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
# The versions are those of systemd 239, kmod 25 and rdma-core 32.
foreach(library systemd>=239 udev>=239 kmod>=25 mnl>=1.0.4 ibverbs>=1.11 rdmacm>=1.3
        ibumad>=3.1 ibmad>=5.3)
  string(REGEX MATCH "^[a-z]+" name ${library})
  pkg_check_modules(${name} REQUIRED IMPORTED_TARGET GLOBAL lib${library})
  include_directories(SYSTEM ${${name}_INCLUDE_DIRS})
  target_link_libraries(system-libraries INTERFACE PkgConfig::${name})
endforeach()
if(RDMACTL_SANITIZE OR RDMACTL_FUZZ)
  link_libraries(system-libraries) # instrumentation keeps unused code alive
endif()
find_package(nlohmann_json 3.9 REQUIRED)
find_package(tl-expected REQUIRED)
find_path(CLI11_INCLUDE_DIR CLI/App.hpp REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
file(STRINGS ${FMT_INCLUDE_DIR}/fmt/core.h old_fmt REGEX "^#define FMT_VERSION [1-7]....$")
if(old_fmt)
  message(FATAL_ERROR "rdmactl needs fmt 8 or later, and ${FMT_INCLUDE_DIR} has an older one.")
endif()

set(RDMACTL_LIBEXECDIR ${CMAKE_INSTALL_FULL_LIBEXECDIR}/rdmactl)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The folders of lib/, from the bottom up. Each may include only those before it.
set(RDMACTL_LAYERS
    base
    finding varlink config
    host mad api
    health
    probe memlock packages sm stack fabric
    views monitor cluster)
include(cmake/Codes.cmake)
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
