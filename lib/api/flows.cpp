#include "api/flows.hpp"

namespace rdmactl::api {
namespace {

// "A", or "A or B", or "A, B, C or 5 more".
std::string any_start(const std::vector<FlowHop>& hops) {
    constexpr size_t most_named = 3;
    Strings routers;
    for (const auto& hop : hops)
        if (routers.size() < most_named) routers.push_back(hop.from.empty() ? "a host" : hop.from);
    if (hops.size() > most_named) routers.push_back(strf("{} more", hops.size() - most_named));
    const auto last = routers.back();
    routers.pop_back();
    return routers.empty() ? last : strf("{} or {}", join(routers), last);
}

std::string place_of(const BadPart& bad) {
    const auto& hops = bad.outbound.empty() ? bad.inbound : bad.outbound;
    if (hops.empty()) return "a part of the fabric";
    const auto& [from, to] = hops[0];
    if (bad.outbound.empty() || bad.inbound.empty()) {
        if (to.empty() && from.empty()) return "a link between a host and its first router";
        if (to.empty())
            return strf("a link {} the router {}",
                        bad.part == FabricPart::stretch ? "beyond" : "that leaves",
                        any_start(hops));
        return strf("{} {}into {}",
                    bad.part == FabricPart::stretch ? "one of the links" : "the link",
                    from.empty() ? "" : strf("from the router {} ", from), to);
    }
    if (!to.empty()) return strf("the link between {} and {}", bad.inbound[0].to, to);
    const bool is_one = bad.outbound.size() + bad.inbound.size() == 2;
    const char* const parts[] = {
        is_one ? "the link between the routers" : "at least one link between the routers",
        "the router that answers as", "a router between", "one of the links between the routers"};
    return strf("{} {} and {}", row_of(parts, bad.part), any_start(bad.outbound),
                any_start(bad.inbound));
}

}  // namespace

const char* describe(FlowFault fault) {
    constexpr const char* texts[] = {"drops everything", "drops large frames", "is slow",
                                     "loses packets"};
    return row_of(texts, fault);
}

std::string BadPart::text() const {
    return strf("{} {}", place_of(*this), describe(fault));
}

}  // namespace rdmactl::api
