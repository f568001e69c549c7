// The sysctls of one network interface, such as rp_filter and arp_ignore. They go with it.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

// By their path under /proc/sys/net less the interface, as in "ipv4/conf/rp_filter".
using Sysctls = std::map<std::string, std::string>;

// Those that differ from what a new interface gets.
Sysctls read_sysctls(const Root& root, std::string_view netdev);
// Nothing while it has that default.
std::optional<std::string> custom_sysctl(const Root& root, std::string_view netdev,
                                         std::string_view name);
// `root` must have a writable /proc/sys.
Result<> write_sysctl(const Root& root, std::string_view netdev, std::string_view name,
                      const std::string& value);

}  // namespace rdmactl::host
