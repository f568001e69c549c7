// The codes of findings and errors, and what follows from each. The table itself is
// docs/findings.md, from which cmake/Codes.cmake makes the two files that are included here.
#pragma once

#include "base/reflect.hpp"

namespace rdmactl {

#include "codes_enum.inc"

// The rows of `doctor`, from the bottom of the stack up.
RDMACTL_ENUM(Check, modules, adapter, device_nodes, provider, ports, addresses, subnet_manager,
             ipoib, link_quality, cgroup, sandbox, memlock, loopback, path, monitor, history,
             rdma_conf, rdma_cm, storage, responder, pcie, acs, iommu, gpudirect, firmware, cables,
             kernel_log, settings, rails, qos, baseline, job_settings)

enum class Exit {
    ok = 0,
    failed = 1,
    usage = 2,
    stopped = 3,
    not_permitted = 4,
    not_installed = 5,
    bad_config = 6,
};

// Whether a local error makes the host unfit for jobs. It is `no` for losses and delays, which a
// peer or a load may cause, and `undecided` for a finding that proves nothing either way.
RDMACTL_ENUM(Drains, no, yes, undecided)

enum class Property {
    // A probe sees it on the host itself, so one failing pair is enough to blame that host.
    seen_on_host,
    // It may concern only the two ports that were tried, so another port of the peer may work.
    depends_on_pairing,
    // Packets did not arrive, which may depend on their traffic class or service level.
    lost_traffic,
    // It is about how the fabric is set up. A faulty link neither causes it nor follows from it.
    fabric_setup,
    // A walk of the fabric that finds it may have missed nodes.
    cuts_walk_short,
    // It may be the fault of a port's cable, so its message names the far end too.
    about_a_cable,
};

constexpr unsigned bit_of(Property property) {
    return 1U << static_cast<unsigned>(property);
}

struct CodeRow {
    Drains drains;
    std::optional<Check> check;  // absent for a code that only commands give
    Exit exit = Exit::failed;    // of a command that fails with it
    unsigned properties = 0;
};

inline constexpr CodeRow code_rows[] = {
#include "codes_rows.inc"
};

inline Drains drains(Code code) {
    return row_of(code_rows, code).drains;
}

inline std::optional<Check> check_of(Code code) {
    return row_of(code_rows, code).check;
}

inline bool has_property(Code code, Property property) {
    return (row_of(code_rows, code).properties & bit_of(property)) != 0;
}

inline Exit exit_for(Code code) {
    return row_of(code_rows, code).exit;
}

}  // namespace rdmactl
