// The flows of a RoCE v2 path. Switches spread traffic over their links by the UDP source port,
// which follows from a connection's flow label, so each flow may take another way through the
// fabric.
#pragma once

#include "base/reflect.hpp"
#include "base/text.hpp"

namespace rdmactl::api {

// They find one dead path in 16 more than 98 times in 100.
inline constexpr uint32_t default_flows = 64;
inline constexpr uint32_t max_flows = 256;
// Up to this, each label has a source port of its own.
inline constexpr uint32_t max_flow_label = 0x3fff;

inline uint16_t source_port_of(uint32_t label) {
    return 0xc000 | (label & max_flow_label);
}

// Always the same ones, so that a retest takes the same ways. Their ports differ only in the lowest
// bits, which a CRC spreads evenly. Label 0 would leave the port to the queue pairs' numbers.
inline std::vector<uint32_t> flow_labels(uint32_t count, uint64_t skipped = 0) {
    std::vector<uint32_t> labels(count);
    for (auto& label : labels) label = max_flows + skipped++ % (max_flow_label + 1 - max_flows);
    return labels;
}

RDMACTL_ENUM(FlowFault, dead, drops_large, slow, lossy)

struct FailingFlow {
    uint32_t label = 0;
    std::optional<int> source_port;  // absent where an adapter ignores the label
    FlowFault fault = FlowFault::dead;
    Strings hops;         // the routers that answered on the way to the peer, in order
    Strings return_hops;  // and on the way back
    RDMACTL_FIELDS(FailingFlow, label, source_port, fault, hops, return_hops)
};

// From one router to the next, each by the address that it answers with. That is most often the one
// of the interface on which the packet came in. It is empty if there was no answer.
struct FlowHop {
    std::string from;
    std::string to;
    RDMACTL_FIELDS(FlowHop, from, to)

    auto operator<=>(const FlowHop&) const = default;
};

RDMACTL_ENUM(FabricPart, link,
             router,         // both directions end right after it
             hidden_router,  // both end right before it
             stretch)        // several links that the same flows take

// What the failing flows share and the passing ones avoid. It has at least one direction. It has
// several hops in one only if flows vanish there after routers with different addresses.
struct BadPart {
    FabricPart part = FabricPart::link;
    FlowFault fault = FlowFault::dead;
    std::vector<FlowHop> outbound;
    std::vector<FlowHop> inbound;
    RDMACTL_FIELDS(BadPart, part, fault, outbound, inbound)

    auto operator<=>(const BadPart&) const = default;
    std::string text() const;  // "the link between A and B drops everything"
};

const char* describe(FlowFault fault);  // of a link: "drops everything"

inline constexpr const char* located_flows_remedy =
    "Have the network's administrator check that part of the fabric, or take it out of the routes.";
inline constexpr const char* unlocated_flows_remedy =
    "Suspect a link between switches, or a member of a bond. Give the network's administrator the "
    "flows' addresses and ports, which `rdmactl probe HOST --json` lists.";

struct Flows {
    uint32_t tried = 1;
    uint32_t failed = 0;
    // False if an adapter may ignore the label, so that the ways were only sampled.
    bool pinned = true;
    std::string untried;  // why fewer were tried than were asked for
    std::vector<FailingFlow> failing;
    std::vector<BadPart> suspects;
    std::vector<FlowHop> hops_seen;  // with `trace_flows`
    RDMACTL_FIELDS(Flows, tried, failed, pinned, untried, failing, suspects, hops_seen)
};

}  // namespace rdmactl::api
