#include "cluster/compare/topology.hpp"

#include "base/nodeset.hpp"

namespace rdmactl::cluster {

Result<fabric::SlurmTopology> lldp_topology(const Strings& names,
                                            const std::map<HostId, api::Profile>& profiles,
                                            const HostFailures& failures) {
    constexpr const char* remedy = "Start lldpd on the hosts, and have the switches send LLDP.";
    fabric::Leaves leaves;
    Strings unheard;
    for (const auto& [host, profile] : profiles) {
        host::LldpNeighbours heard;
        for (const auto& adapter : profile.adapters)
            for (const auto& port : adapter.ports)
                append(heard, host::LldpNeighbours(port.neighbours));
        std::erase_if(heard, std::not_fn(&host::LldpNeighbour::is_switch));
        if (heard.empty()) unheard.push_back(names[host]);
        for (const auto& one : heard)
            leaves
                .try_emplace(one.chassis, fabric::Leaf{one.system.substr(0, one.system.find('.'))})
                .first->second.hosts.insert(names[host]);
    }
    auto warnings = as_warnings(fold_failures(names, failures));
    if (profiles.empty() && !warnings.empty()) return Failure(to_error(warnings[0]));
    if (leaves.empty())
        return fail(Code::not_found, "no host has heard a switch by LLDP on an RDMA port", remedy);
    for (auto& warning : warnings) warning.message.insert(0, "left out: ");
    if (!unheard.empty())
        warnings.push_back(
            warning_finding(Code::not_found,
                            strf("left out: {}, where no RDMA port has heard a switch by LLDP",
                                 fold_nodeset(unheard)),
                            remedy));
    return fabric::SlurmTopology{fabric::topology_conf(std::move(leaves)), warnings};
}

}  // namespace rdmactl::cluster
