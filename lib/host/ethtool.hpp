// Questions to an Ethernet driver. None of them needs a privilege.
#pragma once

#include "base/text.hpp"

namespace rdmactl::host {

// `command` is a structure of linux/ethtool.h, which the kernel fills in. False if it refuses.
bool ask_ethtool(const std::string& netdev, void* command);

}  // namespace rdmactl::host
