// The codes of findings and errors, and what follows from each. A code without a row does not
// compile.
#pragma once

#include "base/reflect.hpp"

namespace rdmactl {

// clang-format off
RDMACTL_ENUM(Code,
    // What probes and rules find, of either severity. docs/findings.md explains every code.
    unknown, module_not_loaded, module_blocked, module_missing, no_device, provider_missing,
    device_node_missing, device_node_denied, device_hidden, memlock_low, memlock_line_misread,
    pam_limits_missing, cgroup_limit, port_down, no_address, link_degraded, link_flapping,
    no_subnet_manager, peer_unreachable, responder_absent, responder_denied, responder_busy,
    rdma_traffic_blocked, mtu_mismatch, large_frames_dropped, route_mismatch, pkey_mismatch,
    packet_loss, high_latency, data_corrupt, port_initializing, rdma_disabled, guid_missing,
    port_mapper_absent, cm_unreachable, duplicate_address, neighbour_wrong, netdev_enslaved,
    library_shadowed, nofile_low, partition_config, link_missing, link_moved, duplicate_guid,
    duplicate_lid, node_silent, route_broken, congestion, drift, pcie_degraded, pcie_errors,
    acs_enabled, iommu_translating, gpudirect_missing, firmware_mixed, adapter_fault, qos_mismatch,
    arp_flux, job_setting,
    // Why a command could not run.
    usage, not_permitted, not_installed, bad_config, not_found, unsupported, refused, busy,
    timeout, too_large, protocol, system, daemon_unavailable, change_stuck, stack_stopped,
    module_in_use, module_failed, unit_failed, not_infiniband, sm_conflict, sm_failed,
    package_failed,
    // Remarks beside a command's own result.
    unknown_key, obsolete_key, restart_needed, no_standby, fallback, memlock_overridden,
    capability_missing, huge_pages_missing, not_restored, subnet_prefix)
// clang-format on

enum class Exit {
    ok = 0,
    failed = 1,
    usage = 2,
    stopped = 3,
    not_permitted = 4,
    not_installed = 5,
    bad_config = 6,
};

// "no" for losses and delays, which a peer or a load may cause, and for whatever is unknown.
enum class Drains { no, yes };

struct CodeRow {
    Code code;
    Drains drains;
    Exit exit = Exit::failed;  // of a command that fails with it
};

// clang-format off
inline constexpr CodeRow code_rows[] = {
    {Code::unknown, Drains::no},
    {Code::module_not_loaded, Drains::yes},
    {Code::module_blocked, Drains::yes},
    {Code::module_missing, Drains::yes, Exit::not_installed},
    {Code::no_device, Drains::yes},
    {Code::provider_missing, Drains::yes},
    {Code::device_node_missing, Drains::yes},
    {Code::device_node_denied, Drains::yes},
    {Code::device_hidden, Drains::yes},
    {Code::memlock_low, Drains::yes},
    {Code::memlock_line_misread, Drains::no},
    {Code::pam_limits_missing, Drains::no},
    {Code::cgroup_limit, Drains::yes},
    {Code::port_down, Drains::yes},
    {Code::no_address, Drains::yes},
    {Code::link_degraded, Drains::yes},
    {Code::link_flapping, Drains::yes},
    {Code::no_subnet_manager, Drains::yes},
    {Code::peer_unreachable, Drains::no},
    {Code::responder_absent, Drains::no},
    {Code::responder_denied, Drains::no},
    {Code::responder_busy, Drains::no},
    {Code::rdma_traffic_blocked, Drains::yes},
    {Code::mtu_mismatch, Drains::yes},
    {Code::large_frames_dropped, Drains::no},
    {Code::route_mismatch, Drains::no},
    {Code::pkey_mismatch, Drains::no},
    {Code::packet_loss, Drains::no},
    {Code::high_latency, Drains::no},
    {Code::data_corrupt, Drains::yes},
    {Code::port_initializing, Drains::yes},
    {Code::rdma_disabled, Drains::yes},
    {Code::guid_missing, Drains::no},
    {Code::port_mapper_absent, Drains::no},
    {Code::cm_unreachable, Drains::no},
    {Code::duplicate_address, Drains::no},
    {Code::neighbour_wrong, Drains::no},
    {Code::netdev_enslaved, Drains::yes},
    {Code::library_shadowed, Drains::yes},
    {Code::nofile_low, Drains::no},
    {Code::partition_config, Drains::no},
    {Code::link_missing, Drains::no},
    {Code::link_moved, Drains::no},
    {Code::duplicate_guid, Drains::no},
    {Code::duplicate_lid, Drains::no},
    {Code::node_silent, Drains::no},
    {Code::route_broken, Drains::no},
    {Code::congestion, Drains::no},
    {Code::drift, Drains::no},
    {Code::pcie_degraded, Drains::no},
    {Code::pcie_errors, Drains::no},
    {Code::acs_enabled, Drains::no},
    {Code::iommu_translating, Drains::no},
    {Code::gpudirect_missing, Drains::no},
    {Code::firmware_mixed, Drains::no},
    {Code::adapter_fault, Drains::no},
    {Code::qos_mismatch, Drains::no},
    {Code::arp_flux, Drains::no},
    {Code::job_setting, Drains::no},
    {Code::usage, Drains::no, Exit::usage},
    {Code::not_permitted, Drains::no, Exit::not_permitted},
    {Code::not_installed, Drains::no, Exit::not_installed},
    {Code::bad_config, Drains::no, Exit::bad_config},
    {Code::not_found, Drains::no},
    {Code::unsupported, Drains::no},
    {Code::refused, Drains::no},
    {Code::busy, Drains::no},
    {Code::timeout, Drains::no},
    {Code::too_large, Drains::no},
    {Code::protocol, Drains::no},
    {Code::system, Drains::no},
    {Code::daemon_unavailable, Drains::no},
    {Code::change_stuck, Drains::no},
    {Code::stack_stopped, Drains::no},
    {Code::module_in_use, Drains::no},
    {Code::module_failed, Drains::yes},
    {Code::unit_failed, Drains::no},
    {Code::not_infiniband, Drains::no},
    {Code::sm_conflict, Drains::no},
    {Code::sm_failed, Drains::no},
    {Code::package_failed, Drains::no},
    {Code::unknown_key, Drains::no},
    {Code::obsolete_key, Drains::no},
    {Code::restart_needed, Drains::no},
    {Code::no_standby, Drains::no},
    {Code::fallback, Drains::no},
    {Code::memlock_overridden, Drains::no},
    {Code::capability_missing, Drains::no},
    {Code::huge_pages_missing, Drains::no},
    {Code::not_restored, Drains::no},
    {Code::subnet_prefix, Drains::no},
};
// clang-format on
static_assert(is_in_enum_order(code_rows, &CodeRow::code));

inline Exit exit_for(Code code) {
    return row_of(code_rows, code).exit;
}

// Whether a local error with this code makes the host unfit for jobs.
inline bool drains(Code code) {
    return row_of(code_rows, code).drains == Drains::yes;
}

}  // namespace rdmactl
