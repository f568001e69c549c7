// The switches, adapters and cables of an InfiniBand fabric.
#pragma once

#include <algorithm>

#include "api/stack.hpp"
#include "mad/link.hpp"
#include "mad/manager.hpp"

namespace rdmactl::api {

RDMACTL_ENUM(NodeKind, adapter, switch_, aggregation)

struct LinkEnd {
    std::string guid;  // of the node
    std::string name;  // from ib-node-name-map, or else its description
    std::optional<int> port;
    NodeKind kind = NodeKind::adapter;
    RDMACTL_FIELDS(LinkEnd, guid, name, port, kind)

    std::string node_text() const { return name.empty() ? guid : strf("\"{}\"", name); }
    std::string text() const { return port ? strf("{} port {}", node_text(), *port) : node_text(); }
    bool is_at(const LinkEnd& other) const { return guid == other.guid && port == other.port; }
};

struct Link {
    std::vector<LinkEnd> ends;  // two; a switch first
    int width = 0;              // in lanes
    mad::Speed speed = mad::Speed::sdr;
    double rate_gbps = 0;
    RDMACTL_FIELDS(Link, ends, width, speed, rate_gbps)

    std::string text() const { return strf("{} and {}", ends.at(0).text(), ends.at(1).text()); }
    bool joins_switches() const {
        return ends.at(0).kind == NodeKind::switch_ && ends.at(1).kind == NodeKind::switch_;
    }
};
using Links = std::vector<Link>;

struct FabricFinding : Finding {
    std::vector<LinkEnd> ends;
    RDMACTL_FIELDS(FabricFinding, code, severity, where, message, remedy, port, key, ends)

    bool names(const LinkEnd& port_end) const {
        return std::ranges::any_of(ends, [&](const LinkEnd& end) { return end.is_at(port_end); });
    }
    // Whether both are about one fault, however their figures differ.
    bool is_like(const FabricFinding& other) const {
        return code == other.code &&
               std::equal(ends.begin(), ends.end(), other.ends.begin(), other.ends.end(),
                          [](const auto& a, const auto& b) { return a.is_at(b); });
    }
};
using FabricFindings = std::vector<FabricFinding>;

inline Findings without_ends(const FabricFindings& findings) {
    return {findings.begin(), findings.end()};
}

struct FabricCounts {
    uint64_t switches = 0;
    uint64_t adapters = 0;
    uint64_t links = 0;
    RDMACTL_FIELDS(FabricCounts, switches, adapters, links)

    std::string text() const {
        return strf("{} switch{}, {}, {}", switches, switches == 1 ? "" : "es",
                    count_of(adapters, "adapter"), count_of(links, "link"));
    }
};

struct FabricRequest {
    Strings ports;  // local ones; by default all
    double timeout = 120;
    bool links = false;    // list them in the reply
    bool counters = true;  // if false, only the cabling is judged and no result is kept
    RDMACTL_FIELDS(FabricRequest, ports, timeout, links, counters)
};

struct FabricReply {
    bool ok = true;
    bool complete = true;
    bool fresh = true;  // false for the last result, which is all that ordinary users get
    bool has_private_names = false;  // from an ib-node-name-map that not everybody may read
    int64_t scanned_at = 0;
    double seconds = 0;
    uint64_t packets = 0;
    FabricCounts counts;
    std::vector<mad::Manager> masters;
    FabricFindings findings;
    std::optional<Links> links;
    RDMACTL_FIELDS(FabricReply, ok, complete, fresh, has_private_names, scanned_at, seconds,
                   packets, counts, masters, findings, links)
};

struct SaveFabricReply {
    bool ok = true;
    bool changed = false;
    bool dry_run = false;
    FabricCounts counts;
    RDMACTL_FIELDS(SaveFabricReply, ok, changed, dry_run, counts)
};

struct FabricPathRequest {
    std::string from;  // a host's or node's name, a GUID or a LID
    std::string to;
    Strings ports;
    double timeout = 120;
    RDMACTL_FIELDS(FabricPathRequest, from, to, ports, timeout)
};

struct Hop {
    std::string guid;
    std::string name;
    std::optional<int> in_port;
    std::optional<int> out_port;
    RDMACTL_FIELDS(Hop, guid, name, in_port, out_port)
};

struct FabricPathReply {
    bool ok = true;
    std::vector<Hop> hops;  // both ends included
    FabricFindings findings;
    RDMACTL_FIELDS(FabricPathReply, ok, hops, findings)
};

struct FabricRoutesReply {
    RawJson routes;
    RDMACTL_FIELDS(FabricRoutesReply, routes)
};

struct EnablePortRequest {
    std::string port;  // GUID, DEV/N or DEV
    bool dry_run = false;
    RDMACTL_FIELDS(EnablePortRequest, port, dry_run)
};

struct EnablePortReply {
    bool ok = true;
    bool changed = false;
    bool dry_run = false;
    Strings ports;  // that were disabled
    RDMACTL_FIELDS(EnablePortReply, ok, changed, dry_run, ports)
};

inline constexpr Method<FabricRequest, FabricReply> scan_fabric{
    "ScanFabric", Access::anyone, 5s,
    "Walks each subnet, and says what is wrong. Only root scans; others get the last result."};
inline constexpr Method<FabricPathRequest, FabricPathReply> get_fabric_path{
    "GetFabricPath", Access::root, 5s, "The hops that the forwarding tables give."};
inline constexpr Method<Empty, FabricRoutesReply> get_fabric_routes{
    "GetFabricRoutes", Access::root, 120s,
    "Every forwarding table, for rdmactl's own programs. Its keys may change."};
inline constexpr Method<ChangeRequest, SaveFabricReply> save_fabric{
    "SaveFabric", Access::change, 120s, "Keeps today's cabling as the expected one."};
inline constexpr Method<ChangeRequest, SaveFabricReply> forget_fabric{
    "ForgetFabric", Access::change, 20s, "Removes what SaveFabric kept."};
inline constexpr Method<EnablePortRequest, EnablePortReply> enable_port{
    "EnablePort", Access::change, 20s, "Lets a disabled InfiniBand port of this host find a link."};

}  // namespace rdmactl::api
