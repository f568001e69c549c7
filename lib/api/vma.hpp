// Whether libvma, or its successor XLIO, would accelerate a user's socket program.
#pragma once

#include "api/method.hpp"

namespace rdmactl::api {

struct VmaLibrary {
    std::string name;  // "libvma" or "libxlio"
    std::string path;
    std::string version;
    RDMACTL_FIELDS(VmaLibrary, name, path, version)
};

// `untested`: the caller lacks the CAP_NET_RAW that trying takes.
RDMACTL_ENUM(QpOutcome, failed, created, untested)

struct VmaPort {
    std::string port;
    std::string netdev;
    bool active = false;
    std::string qp_type;  // "raw" on Ethernet, "ud" on InfiniBand
    QpOutcome outcome = QpOutcome::failed;
    std::string problem;
    RDMACTL_FIELDS(VmaPort, port, netdev, active, qp_type, outcome, problem)
};

struct CheckVmaRequest {
    std::optional<std::string> user;
    RDMACTL_FIELDS(CheckVmaRequest, user)
};

struct VmaReply {
    bool ok = false;
    std::string user;
    std::optional<VmaLibrary> library;
    bool cap_net_raw = false;
    int64_t memlock_soft_bytes = 0;
    int64_t memlock_hard_bytes = 0;
    int64_t huge_pages_free_bytes = 0;
    std::vector<VmaPort> ports;
    std::optional<std::string> preload;  // the assignment to put before a command, if all is well
    Findings findings;
    RDMACTL_FIELDS(VmaReply, ok, user, library, cap_net_raw, memlock_soft_bytes, memlock_hard_bytes,
                   huge_pages_free_bytes, ports, preload, findings)
};

inline constexpr Method<CheckVmaRequest, VmaReply> check_vma{
    "CheckVma", Access::root, 60s, "Whether libvma or XLIO would accelerate a user's program."};

}  // namespace rdmactl::api
