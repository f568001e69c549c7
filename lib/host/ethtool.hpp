// Questions to an Ethernet driver. The kernel answers them under the lock of all network settings,
// so none may go to an adapter that is silent.
#pragma once

#include "host/transceiver.hpp"

namespace rdmactl::host {

// `command` is a structure of linux/ethtool.h, which the kernel fills in. False if it refuses.
bool ask_ethtool(const std::string& netdev, void* command);

// The driver's own counters, as `ethtool -S` shows them. Both are empty if it has none.
Strings read_statistic_names(const std::string& netdev);
std::vector<uint64_t> read_statistics(const std::string& netdev);

// The blocks that forward error correction could not mend. Absent if the driver does not count.
std::optional<uint64_t> read_uncorrectable_blocks(const std::string& netdev);

RDMACTL_ENUM(LinkDownReason, unknown, no_cable, no_partner, negotiation, training, fec_mismatch,
             bad_signal, bad_module, no_power, overheated)

// For an interface that is up and has no carrier.
LinkDownReason ask_why_down(const std::string& netdev);

// It needs CAP_NET_ADMIN. mlx5 logs an error if there is no module.
Result<Cable> read_cable(const std::string& netdev);

}  // namespace rdmactl::host
