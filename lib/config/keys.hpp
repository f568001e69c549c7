// The keys of rdma.conf, and the values that each may have.
#pragma once

#include <span>

#include "base/error.hpp"

namespace rdmactl::config {

// In the order of the table in keys.cpp.
RDMACTL_ENUM(Key, ipoib_load, srp_load, srpt_load, iser_load, isert_load, rds_load, xprtrdma_load,
             svcrdma_load, nfsordma_load, nvme_load, nvmet_load, nfsordma_port, extra_modules,
             soft_roce, soft_iwarp, sm_start, sm_ports, sm_priority, sm_binary, sm_config,
             sm_fast_takeover, responder, responder_port, responder_allow, roce_tclass, roce_pfc,
             roce_mtu, rail_routing, roce_ports, ib_sl, memlock_need, expect_ports, ignore_ports,
             expect_rate, expect_mtu, monitor_peers, monitor_interval, monitor_fabric, metrics_file,
             log_level, fixup_mtrr_regs, tech_preview_load, load_rds)

inline constexpr size_t max_list_items = 4096;

struct KeyInfo {
    Key key;
    std::string_view name;
    // Checks a non-empty value and gives its one spelling.
    Result<std::string> (*normalise)(std::string_view value);
    std::string_view fallback;  // the default; empty means unset
    bool obsolete = false;
};

std::span<const KeyInfo> all_keys();
const KeyInfo& info(Key key);
// Ignores letter case. An unknown name gets an error that suggests the nearest known one.
Result<Key> find_key(std::string_view name);

// The key that an unknown name is probably a misspelling of.
std::optional<Key> find_misspelt_key(std::string_view name);

Result<> check_netdev_name(std::string_view name);

}  // namespace rdmactl::config
