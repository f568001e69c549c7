// Made-up ports for the tests of probing.
#pragma once

#include "probe/local/ports.hpp"

namespace rdmactl::probe {

using Ports = std::vector<PortAdvert>;

// As mlx5 does, each address has a v1 GID and then a v2 one.
inline PortAdvert roce(int number, Strings addresses) {
    PortAdvert port{.device = strf("mlx5_{}", number), .port = 1, .active = true};
    port.netdev = strf("eth{}", number);
    if (addresses.empty()) port.problems = {error_finding(Code::no_address, port.device)};
    addresses.insert(addresses.begin(), strf("fe80::{}", number + 1));
    for (const auto& text : addresses)
        for (const auto type : {host::GidType::roce_v1, host::GidType::roce_v2})
            port.addresses.push_back({text, mentions(text, ":") ? 64 : 24,
                                      static_cast<int>(port.addresses.size()), type, port.netdev});
    return port;
}

inline PortAdvert infiniband(int number, int sm_lid, std::vector<uint16_t> pkeys = {0xffff}) {
    return {.device = strf("mlx5_{}", number),
            .port = 1,
            .transport = host::Transport::infiniband,
            .active = true,
            .lid = 10 + number,
            .sm_lid = sm_lid,
            .addresses = {{.text = strf("fe80::{}", number + 1), .gid_index = 0}},
            .pkeys = std::move(pkeys)};
}

inline PortAdvert down(PortAdvert port) {
    port.active = false;
    port.problems = {error_finding(Code::port_down, port.device)};
    return port;
}

// "port_down@peer", with a question mark after a warning.
inline Strings codes(const Findings& findings) {
    Strings found;
    for (const auto& finding : findings)
        found.push_back(strf("{}@{}{}", name_of(finding.code), name_of(finding.where),
                             finding.severity == Severity::warning ? "?" : ""));
    return found;
}

}  // namespace rdmactl::probe
