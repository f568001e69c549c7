// Errors: values that carry a code, a cause and a remedy.
#pragma once

#include <cerrno>
#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "base/format.hpp"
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

Exit exit_for(Code code);
// Whether a local error with this code makes the host unfit for jobs.
bool drains(Code code);

struct Error {
    Code code = Code::unknown;
    std::string message;
    std::string remedy;                // a bare command where one mends it, else a sentence
    std::vector<std::string> details;  // evidence, a line each
    int number = 0;                    // errno, where a system call failed
    RDMACTL_FIELDS(Error, code, message, remedy, details)
};

template <class T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

Failure fail(Code code, std::string message, std::string remedy = {});

// "what: reason", with the errno kept in Error::number.
Failure fail_errno(std::string_view what, int number = errno);

std::string errno_text(int number);

template <class T>
T unwrap(Result<T>&& result) {
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace rdmactl

// The value of a Result, or an early return of its error.
#define TRY(...)                                                           \
    __extension__({                                                        \
        auto tried_ = (__VA_ARGS__);                                       \
        if (!tried_) return ::rdmactl::Failure(std::move(tried_.error())); \
        ::rdmactl::unwrap(std::move(tried_));                              \
    })
