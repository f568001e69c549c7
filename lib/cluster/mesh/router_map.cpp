// A router mostly answers with the address of the link on which a packet came in. So all hops to
// one address start at one router, which also has the other address of that link's subnet.

#include "cluster/mesh/router_map.hpp"

#include "host/network.hpp"

namespace rdmactl::mesh {
namespace {

using Hops = std::set<api::FlowHop>;
using LinkStarts = std::map<std::string, std::string>;  // by the address that the link leads to

Hops answered_hops(const FlowLog& log) {
    auto hops = log.hops;
    for (const auto& [part, evidence] : log.parts)
        if (part.part != api::FabricPart::stretch)
            for (const auto* const way : {&part.outbound, &part.inbound})
                hops.insert(way->begin(), way->end());
    std::erase_if(hops, [](const auto& hop) { return hop.from.empty() || hop.to.empty(); });
    return hops;
}

// The addresses by link, with the widest usual prefix that puts at most two on each.
std::map<std::string, Strings> by_subnet(const LinkStarts& starts) {
    for (const auto& [ipv4_prefix, ipv6_prefix] : {std::pair(30, 64), {30, 126}, {31, 127}}) {
        std::map<std::string, Strings> subnets;
        for (const auto& [address, start] : starts)
            if (const auto ip = host::Ip::parse(address))
                subnets[host::Subnet{*ip, ip->is_ipv4() ? ipv4_prefix : ipv6_prefix}.text()]
                    .push_back(address);
        if (std::ranges::all_of(subnets, [](auto& one) { return one.second.size() <= 2; }))
            return subnets;
    }
    return {};
}

}  // namespace

RouterMap::RouterMap(const FlowLog& log) {
    const auto hops = answered_hops(log);
    // An address that is met from both sides is a router's own, and not that of one link.
    std::set<std::string> of_routers;
    for (const auto& [from, to] : hops)
        if (hops.contains({to, from})) of_routers.insert(to);
    LinkStarts starts;
    for (const auto& [from, to] : hops)
        if (!of_routers.contains(to)) aliases_.merge(starts.emplace(to, from).first->second, from);
    if (of_routers.empty())
        for (const auto& [subnet, ends] : by_subnet(starts))
            if (ends.size() == 2) {
                aliases_.merge(starts[ends[0]], ends[1]);
                aliases_.merge(starts[ends[1]], ends[0]);
            }
    for (const auto& [from, to] : hops) links_[router_of(from)].insert(to);
}

}  // namespace rdmactl::mesh
