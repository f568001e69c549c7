#include "views/doctor/traffic_rows.hpp"

#include "base/nodeset.hpp"
#include "health/rules.hpp"
#include "views/doctor/checklist.hpp"

namespace rdmactl::doctor::traffic_rows {
namespace {

using health::Facts;

std::string round_trip(const std::optional<api::ProbeReply>& reply) {
    const size_t passed =
        reply ? std::ranges::count_if(
                    reply->paths,
                    [](const api::Path& path) { return path.ok || !path.interfaces.empty(); })
              : 0;
    if (passed == 0) return "";
    double slowest = 0;
    for (const auto& path : reply->paths) slowest = std::max(slowest, path.rtt_us.p50);
    std::optional<api::Flows> fewest;
    for (const auto& path : reply->paths)
        if (path.flows && (!fewest || path.flows->tried < fewest->tried)) fewest = path.flows;
    const auto flows = !fewest
                           ? ""
                           : strf(" with {}{}{}", count_of(fewest->tried, "flow"),
                                  fewest->pinned ? "" : ", sampled and not pinned",
                                  fewest->untried.empty() ? "" : strf(" ({})", fewest->untried));
    return strf("{}{}, round trip {:.1f} µs", count_of(passed, "path"), flows, slowest);
}

const std::optional<api::ProbeReply>& rdma_cm_probe(const Facts& facts) {
    return facts.names_a_peer || facts.path ? facts.path : facts.loopback;
}

std::string untried_interfaces(const Facts& facts) {
    std::map<std::string, Strings> by_reason;
    for (const auto& path : rdma_cm_probe(facts).value_or(api::ProbeReply{}).paths)
        for (const auto& one : path.interfaces)
            if (!one.untried.empty())
                add_new(by_reason[one.untried], one.netdev.empty() ? one.peer_netdev : one.netdev);
    Strings parts;
    parts.reserve(by_reason.size());
    for (const auto& [reason, netdevs] : by_reason)
        parts.push_back(strf("on {}, {}", fold_nodeset(netdevs), reason));
    return join(parts, "; ");
}

}  // namespace

std::string loopback(const Facts& facts) {
    return round_trip(facts.loopback);
}

std::string why_not_loopback(const Facts& facts) {
    return facts.loopback && std::ranges::any_of(facts.loopback->findings, health::is_by_design)
               ? "a port is only a limited member, and cannot reach itself; name a peer"
               : "";
}

std::string path(const Facts& facts) {
    return round_trip(facts.path);
}

// A host's name often leads to its management network, where rdma_cm finds no device.
std::string rdma_cm(const Facts& facts) {
    Strings addresses;
    for (const auto& path : rdma_cm_probe(facts).value_or(api::ProbeReply{}).paths) {
        if (path.rdma_cm_address && path.interfaces.empty() && facts.path)
            addresses.push_back(*path.rdma_cm_address);
        for (const auto& one : path.interfaces)
            if (one.step == api::InterfaceStep::proved)
                add_new(addresses,
                        one.peer_address + (one.needs_source ? " from " + one.netdev : ""));
    }
    if (addresses.empty()) return "";
    const auto untried = untried_interfaces(facts);
    return strf("{} {}{}{}", facts.path ? "programs must connect to" : "this host reaches its own",
                join(addresses, facts.path ? " or " : ", "), untried.empty() ? "" : "; not tried ",
                untried);
}

std::string why_not_rdma_cm(const Facts& facts) {
    if (!rdma_cm(facts).empty()) return "";
    if (auto untried = untried_interfaces(facts); !untried.empty()) return untried;
    return facts.names_a_peer ? "it needs a path that carries verbs traffic" : "";
}

std::string why_not_path(const Facts& facts) {
    if (!facts.names_a_peer || facts.path) return "";
    return std::ranges::any_of(facts.ports(), &host::Port::has_rc) || is_traffic_hopeless(facts)
               ? "an earlier check has failed"
               : "no port can be probed";
}

std::string storage(const Facts& facts) {
    if (!facts.storage) return "";
    Strings parts;
    for (const auto& knock : facts.storage->knocks)
        parts.push_back(strf("{} listens on port {}", knock.host, knock.port));
    for (const auto& use : facts.storage->uses)
        if (use.is_connected) parts.push_back(use.title + " is up");
    if (facts.storage->nfs_listeners.contains("rdma")) parts.emplace_back("the NFS server listens");
    return join(parts);
}

std::string why_not_storage(const Facts& facts) {
    return facts.storage && facts.storage->knocks.empty() &&
                   !std::ranges::all_of(facts.storage->uses, &host::StorageUse::is_connected)
               ? "an earlier check has failed"
               : "";
}

}  // namespace rdmactl::doctor::traffic_rows
