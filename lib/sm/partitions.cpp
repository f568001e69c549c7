#include "sm/partitions.hpp"

#include <algorithm>

#include "mad/readings.hpp"
#include "sm/admission.hpp"
#include "sm/rules.hpp"
#include "sm/status.hpp"

namespace rdmactl::sm {
namespace {

using config::full_member;
using config::MemberKind;
using config::Membership;

std::optional<Membership> membership_in(const std::vector<uint16_t>& table, uint16_t pkey) {
    if (!contains(table, pkey | full_member))
        return contains(table, pkey) ? std::optional(Membership::limited) : std::nullopt;
    return contains(table, pkey) ? Membership::both : Membership::full;
}

// Without allow_both_pkeys, "both" is full.
bool agrees(const api::PartitionMember& member) {
    const auto rank = [](std::optional<Membership> one) {
        return one == Membership::both ? Membership::full : one;
    };
    return rank(member.configured) == rank(member.actual);
}

std::string describe(std::optional<Membership> membership) {
    return membership ? strf("a {} member", *membership == Membership::limited ? "limited" : "full")
                      : "no member";
}

Findings differences(const api::Partition& partition, const config::Partition& configured,
                     const std::set<uint64_t>& present, const std::string& path) {
    Findings findings;
    const auto title =
        strf("the partition {} ({})", partition.pkey, partition.name.value_or("not configured"));
    if (const auto first = std::ranges::find_if_not(partition.members, agrees);
        first != partition.members.end())
        findings.push_back(
            {Code::partition_config, Severity::error, Where::fabric,
             strf(
                 "in {}, {} not as configured: {} ({}) is {}, and should be {}", title,
                 strf("{} of {} are", std::ranges::count_if(partition.members, std::not_fn(agrees)),
                      count_of(partition.members.size(), "port")),
                 first->guid, first->name, describe(first->actual), describe(first->configured)),
             "On the master's host: rdmactl sm sweep"});
    Strings absent;
    for (const auto& member : configured.members)
        if (member.kind == MemberKind::port && !present.contains(member.guid))
            absent.push_back(host::format_guid(member.guid));
    if (!absent.empty())
        findings.push_back(
            warning_finding(Code::partition_config,
                            strf("{} lists {} that the subnet does not have, such as {}", title,
                                 count_of(absent.size(), "port"), absent[0]),
                            strf("Unless those hosts are off, correct {}. It takes the GUIDs of "
                                 "ports, and not of nodes.",
                                 path)));
    return findings;
}

Result<api::PartitionsReply> partitions_behind(const host::Port& port, const Units& units,
                                               std::set<std::string>& seen, const Call& call) {
    auto fabric = TRY(mad::Fabric::open(call.root, port, call.deadline));
    TRY(check_link(TRY(fabric.local_port()), port));
    call.progress(strf("Searching the fabric behind {}", port.label()));
    auto topology = mad::walk(fabric.agent(), mad::Names::read);
    for (const auto& peer : fabric.managers_in(topology)) topology.managers.push_back(peer.manager);
    for (const auto id : topology.end_ports()) seen.insert(topology.port(id).guid);
    const auto tables = mad::read_pkey_tables(fabric.agent(), topology, topology.end_ports());
    if (call.deadline.passed())
        return fail(Code::timeout,
                    strf("the search of the fabric behind {} did not finish", port.label()));

    const auto site = Instance(call.root, port.guid)
                          .last_conf()
                          .value_or(TRY(config::OpensmConf::load(
                              call.root, config::Config::load(call.root), port.guid)));
    const auto file = config::load_partitions(call.root, site);
    const bool master_is_ours =
        !topology.managers.empty() && units.contains(topology.managers[0].guid);
    const bool applies = file && (master_is_ours || !file->path.empty());
    auto reply =
        compare_partitions(applies ? std::optional(*file) : std::nullopt, topology, tables);
    if (!master_is_ours) reply.findings = as_warnings(reply.findings);
    if (!file) reply.findings.push_back(to_finding(file.error()));
    for (auto& partition : reply.partitions) partition.port = port.label();
    return reply;
}

}  // namespace

api::PartitionsReply compare_partitions(const std::optional<config::Partitions>& file,
                                        const mad::Topology& topology, const PkeyTables& tables) {
    std::map<uint16_t, config::Partition> by_pkey;
    for (const auto& [id, table] : tables)
        for (const auto pkey : table) by_pkey[pkey & config::default_pkey];
    for (const auto& partition : file.value_or(config::Partitions{}).partitions)
        by_pkey[partition.pkey] = partition;
    std::set<uint64_t> present;
    for (const auto id : topology.end_ports())
        present.insert(host::parse_guid(topology.port(id).guid).value_or(0));
    const auto master = topology.managers.empty() ? "" : topology.managers[0].guid;

    api::PartitionsReply reply{.findings = file ? file->warnings : Findings{}};
    for (const auto& [pkey, configured] : by_pkey) {
        auto& partition =
            reply.partitions.emplace_back(api::Partition{.pkey = strf("{:#06x}", pkey)});
        if (!configured.name.empty()) partition.name = configured.name;
        for (const auto& [id, table] : tables) {
            const auto& guid = topology.port(id).guid;
            api::PartitionMember member{
                guid, topology.node(id).name,
                configured.membership_of(host::parse_guid(guid).value_or(0), guid == master),
                membership_in(table, pkey)};
            if (member.configured || member.actual) partition.members.push_back(std::move(member));
        }
        if (file) append(reply.findings, differences(partition, configured, present, file->path));
    }
    return reply;
}

Result<api::PartitionsReply> partitions(const api::SmRequest& request, const Call& call) {
    const auto all = mad::read_ports_with_access(call.root);
    TRY(ports_to_start(all, request.ports, {}));
    auto systemd = host::Systemd::connect(call.deadline);
    const auto units = systemd ? TRY(host::opensm_units(*systemd)) : Units{};
    auto ports = TRY(named_ports(all, request.ports));
    const auto is_down = [](const host::Port& port) { return port.state == host::PortState::down; };
    if (request.ports.empty() && !std::ranges::all_of(ports, is_down))
        std::erase_if(ports, is_down);

    api::PartitionsReply reply;
    std::set<std::string> seen;
    for (const auto& port : ports) {
        if (seen.contains(port.guid)) continue;
        auto subnet = TRY(partitions_behind(port, units, seen, call));
        append(reply.partitions, std::move(subnet.partitions));
        append(reply.findings, std::move(subnet.findings));
    }
    put_errors_first(reply.findings);
    reply.ok = !has_error(reply.findings);
    return reply;
}

}  // namespace rdmactl::sm
