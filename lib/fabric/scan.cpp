#include "fabric/scan.hpp"

#include <algorithm>
#include <list>
#include <numeric>

#include "fabric/names.hpp"
#include "fabric/path.hpp"
#include "fabric/rules.hpp"
#include "fabric/stored.hpp"
#include "health/history.hpp"
#include "mad/fabric.hpp"
#include "mad/readings.hpp"
#include "sm/rules.hpp"
#include "sm/turn.hpp"

namespace rdmactl::fabric {
namespace {

using health::Moment;

struct Subnet {
    host::Port port;
    mad::Fabric fabric;
    Topology topology;
};

// Every subnet that the chosen ports reach, walked once.
struct Subnets {
    Fd turn;  // a lock: two walks at once would send more packets than switches accept
    NameMap map;
    std::list<Subnet> walked;
    api::FabricFindings unreached;  // about ports that could not be walked from
};

Result<Subnet> walk_from(const host::Port& port, const NameMap& map, const Call& call) {
    auto fabric = TRY(mad::Fabric::open(call.root, port, call.deadline));
    if (!TRY(fabric.local_port()).has_link)
        return fail(Code::port_down,
                    strf("{} has no link, so there is no subnet to scan", port.label()),
                    "Check its cable and the switch.");
    auto topology = mad::walk(fabric.agent(), mad::Names::read, [&](size_t nodes) {
        call.progress(strf("Walking the subnet of {}: {}", port.label(), count_of(nodes, "node")));
    });
    map.apply(topology);
    return Subnet{port, std::move(fabric), std::move(topology)};
}

Result<Subnets> walk_subnets(const Strings& names, const Call& call) {
    const auto all = host::read_ports(call.root);
    if (auto any = sm::ports_to_start(all, names, {}); !any) {
        if (any.error().code == Code::not_infiniband)
            return fail(Code::not_infiniband,
                        strf("only an InfiniBand fabric can be scanned, and {} InfiniBand port",
                             names.empty() ? "this host has no" : "that is no"),
                        "On RoCE and iWARP, use: rdmactl mesh");
        return Failure(any.error());
    }
    Subnets subnets{TRY(sm::take_turn(call, call.deadline)), NameMap::load(call.root)};
    for (const auto& port : TRY(sm::named_ports(all, names))) {
        if (!port.is_silent() && std::ranges::any_of(subnets.walked, [&port](const Subnet& one) {
                return one.topology.find_port(port.guid).has_value();
            }))
            continue;
        if (auto subnet = walk_from(port, subnets.map, call))
            subnets.walked.push_back(std::move(*subnet));
        else
            subnets.unreached.push_back({to_finding(subnet.error())});
    }
    std::ranges::stable_partition(subnets.unreached,
                                  [](const Finding& one) { return one.code != Code::unsupported; });
    if (subnets.walked.empty()) return Failure(to_error(subnets.unreached.at(0)));
    // A port without a link may be a spare one, and some may never send management packets. So
    // those are faults here only if they were named.
    if (names.empty())
        std::erase_if(subnets.unreached, [](const Finding& one) {
            return one.code == Code::port_down || one.code == Code::unsupported;
        });
    return subnets;
}

Result<Call> with_timeout(Call call, double timeout) {
    if (!(timeout > 0)) return fail(Code::usage, "the timeout must be more than 0");
    call.deadline = call.deadline.within(from_seconds(timeout));
    return call;
}

void find_managers(Subnet& subnet) {
    for (auto& peer : subnet.fabric.managers_in(subnet.topology))
        subnet.topology.managers.push_back(std::move(peer.manager));
}

void read_counters(Subnet& subnet, const std::vector<int>& nodes, CounterHistory& history) {
    // Their packets go by LID, which an inactive port cannot send.
    if (!subnet.fabric.local_port().value_or(mad::LocalPort{}).active) return;
    mad::read_errors(subnet.fabric.agent(), subnet.topology, nodes);
    const double now = Moment::now().uptime_s;
    for (const int node : nodes) history.observe(subnet.topology.nodes[node], now);
}

// Old errors and new ones look alike, so a node that has some and no history is read twice.
void read_all_counters(Subnet& subnet, CounterHistory& history, const Call& call) {
    call.progress(strf("Reading the counters behind {}", subnet.port.label()));
    const auto& nodes = subnet.topology.nodes;
    std::vector<int> all(nodes.size());
    std::iota(all.begin(), all.end(), 0);
    auto again = all;
    std::erase_if(again, [&](int node) { return history.knows(nodes[node]); });
    read_counters(subnet, all, history);
    std::erase_if(again, [&nodes](int node) {
        return std::ranges::all_of(nodes[node].ports,
                                   [](const auto& port) { return port.errors.empty(); });
    });
    if (again.empty()) return;
    call.deadline.pause(1s);
    read_counters(subnet, again, history);
}

// A saved subnet that none of our ports reaches any more.
api::FabricFindings lost_subnets(const SavedFabric& saved, const Subnets& subnets) {
    api::FabricFindings findings;
    for (const auto& subnet : saved.subnets) {
        const auto reaches_it = [&subnet](const Subnet& one) {
            return !SavedFabric{.subnets = {subnet}}.links_for(one.topology).empty();
        };
        if (!subnet.links.empty() && std::ranges::none_of(subnets.walked, reaches_it))
            findings.push_back(finding(Code::link_missing, Severity::error,
                                       strf("no port of this host reaches the saved subnet with {}",
                                            subnet.links[0].ends[0].node_text()),
                                       "rdmactl status", subnet.links[0].ends));
    }
    return findings;
}

Result<api::FabricReply> scan_now(const api::FabricRequest& request, const Call& call) {
    const auto start = Moment::now();
    auto subnets = TRY(walk_subnets(request.ports, call));
    api::FabricReply reply{.has_private_names = !subnets.map.is_public,
                           .scanned_at = start.unix_s,
                           .findings = subnets.unreached,
                           .links = api::Links{}};
    for (const auto& one : subnets.map.findings) reply.findings.push_back({one});
    auto history = CounterHistory::load(call.root);
    const auto saved = load_saved(call.root);
    if (!saved) reply.findings.push_back({to_finding(saved.error(), Severity::warning)});
    for (auto& subnet : subnets.walked) {
        if (request.counters) {
            find_managers(subnet);
            read_all_counters(subnet, history, call);
            subnet.topology.complete = subnet.topology.complete && !call.deadline.passed();
        }
        const auto expected = saved ? saved->links_for(subnet.topology) : api::Links{};
        append(reply.findings, request.counters ? evaluate(subnet.topology, expected)
                                                : find_gaps(subnet.topology, expected));
        reply.complete = reply.complete && subnet.topology.complete;
        reply.packets += subnet.fabric.agent().packets_sent();
        append(*reply.links, links_of(subnet.topology));
        std::ranges::copy_if(subnet.topology.managers, std::back_inserter(reply.masters),
                             [](const auto& one) { return one.state == mad::SmState::master; });
    }
    if (saved && request.counters && request.ports.empty() && reply.complete)
        append(reply.findings, lost_subnets(*saved, subnets));
    if (!reply.complete)
        reply.findings.push_back(
            finding(Code::timeout, Severity::error,
                    "the scan did not finish, so this is only a part of the fabric",
                    "Give it a longer --timeout."));
    std::ranges::stable_sort(reply.findings, {}, &Finding::severity);
    reply.ok = reply.findings.empty() || !reply.findings[0].is_error();
    reply.counts = count(*reply.links);
    reply.seconds = Moment::now().uptime_s - start.uptime_s;
    if (request.counters)
        if (const auto kept = history.save(call.root).and_then(
                [&] { return save_last_result(call.root, reply); });
            !kept)
            reply.findings.push_back({to_finding(kept.error(), Severity::warning)});
    return reply;
}

}  // namespace

Result<api::FabricReply> scan(const api::FabricRequest& request, const Call& call) {
    auto reply = TRY(call.uid == 0 ? scan_now(request, TRY(with_timeout(call, request.timeout)))
                                   : load_last_result(call.root));
    if (!request.links) reply.links.reset();
    return reply;
}

Result<api::FabricPathReply> path(const api::FabricPathRequest& request, const Call& outer) {
    const auto call = TRY(with_timeout(outer, request.timeout));
    auto subnets = TRY(walk_subnets(request.ports, call));
    bool has_source = false;
    for (auto& [port, fabric, topology] : subnets.walked) {
        const auto from = find_ports(topology, request.from);
        const auto to = find_ports(topology, request.to);
        has_source = has_source || !from.empty();
        if (from.empty() || to.empty()) continue;
        mad::read_forwarding(fabric.agent(), topology, {topology.port(to[0]).lid});
        if (!call.deadline.passed()) return trace(topology, from[0], to[0]).reply;
    }
    if (call.deadline.passed())
        return fail(Code::timeout, "the walk of the fabric did not finish",
                    "Give it a longer --timeout.");
    return fail(
        Code::not_found,
        strf("no node {}has the name, GUID or LID '{}'", has_source ? "on the same subnet " : "",
             has_source ? request.to : request.from),
        "rdmactl fabric links");
}

Result<api::FabricRoutesReply> routes(const Empty& /*request*/, const Call& call) {
    auto subnets = TRY(walk_subnets({}, call));
    auto history = CounterHistory::load(call.root);
    Routes routes;
    for (auto& subnet : subnets.walked) {
        find_managers(subnet);
        read_all_counters(subnet, history, call);
        mad::read_forwarding(subnet.fabric.agent(), subnet.topology);
        routes.subnets.push_back(std::move(subnet.topology));
    }
    if (call.deadline.passed()) return fail(Code::timeout, "the walk of the fabric did not finish");
    return api::FabricRoutesReply{{to_json(routes)}};
}

Result<api::SaveFabricReply> save(const api::ChangeRequest& request, const Call& call) {
    const auto subnets = TRY(walk_subnets({}, call));
    SavedFabric saved;
    api::Links all;
    auto doubts = subnets.unreached;
    for (const auto& subnet : subnets.walked) {
        if (!subnet.topology.complete)
            return fail(Code::timeout,
                        "the walk of the fabric did not finish, so nothing was saved");
        for (const auto& one : evaluate(subnet.topology))
            if (has_property(one.code, Property::cuts_walk_short)) doubts.push_back(one);
        append(all, saved.subnets.emplace_back(SavedSubnet{links_of(subnet.topology)}).links);
    }
    if (!doubts.empty())
        return fail(doubts[0].code, "nothing was saved, because " + doubts[0].message,
                    doubts[0].remedy);
    const auto text = to_json(saved) + "\n";
    const bool changed = call.root.read(saved_file, text.size()).value_or("") != text;
    if (changed && !request.dry_run) TRY(call.root.replace(saved_file, text, private_mode));
    return api::SaveFabricReply{
        .changed = changed, .dry_run = request.dry_run, .counts = count(all)};
}

Result<api::SaveFabricReply> forget(const api::ChangeRequest& request, const Call& call) {
    const bool changed = call.root.exists(saved_file);
    if (!request.dry_run) TRY(call.root.remove(saved_file));
    return api::SaveFabricReply{.changed = changed, .dry_run = request.dry_run};
}

Result<api::FabricPathReply> examine_path(const std::string& port, int lid,
                                          const std::function<void()>& send_traffic,
                                          const Call& call) {
    auto subnets = TRY(walk_subnets({port}, call));
    auto& subnet = subnets.walked.front();
    auto& topology = subnet.topology;
    const auto here = topology.find_port(subnet.port.guid);
    const auto there = find_ports(topology, std::to_string(lid));
    if (!topology.complete || !here || there.empty()) return api::FabricPathReply{};

    mad::read_forwarding(subnet.fabric.agent(), topology, {topology.port(*here).lid, lid});
    api::FabricFindings findings;
    std::vector<mad::Cable> cables;
    for (auto one_way : {trace(topology, *here, there[0]), trace(topology, there[0], *here)}) {
        append(cables, std::move(one_way.cables));
        if (findings.empty()) findings = one_way.reply.findings;
    }
    std::set<int> nodes;
    for (const auto& [out, in] : cables) nodes.insert({out.node, in.node});
    CounterHistory history;
    read_counters(subnet, {nodes.begin(), nodes.end()}, history);
    send_traffic();
    read_counters(subnet, {nodes.begin(), nodes.end()}, history);
    if (call.deadline.passed()) return fail(Code::timeout, "there was no time left for it");
    auto along = findings_along(
        topology, cables,
        evaluate(topology, load_saved(call.root).value_or(SavedFabric{}).links_for(topology)));
    // A few errors may be chance in an hour, but not within the second of a troubled probe.
    for (const auto& [out, in] : cables)
        for (const auto id : {out, in}) {
            const auto damage =
                host::of_kind(topology.port(id).rises, host::CounterKind::link_error);
            if (host::judge_counters(damage, {host::Per::test}).excessive.empty()) continue;
            for (auto& one : along)
                if (one.code == Code::link_degraded && one.names(end_of(topology, id)))
                    one.severity = Severity::error;
        }
    append(findings, std::move(along));
    return api::FabricPathReply{.ok = findings.empty(), .findings = findings};
}

}  // namespace rdmactl::fabric
