// Questions to an Ethernet driver. None of them needs a privilege.
#pragma once

#include "base/text.hpp"

namespace rdmactl::host {

// `command` is a structure of linux/ethtool.h, which the kernel fills in. False if it refuses.
bool ask_ethtool(const std::string& netdev, void* command);

// The driver's own counters, as `ethtool -S` shows them. Both are empty if it has none.
Strings read_statistic_names(const std::string& netdev);
std::vector<uint64_t> read_statistics(const std::string& netdev);

}  // namespace rdmactl::host
