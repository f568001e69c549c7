#include "sm/handover.hpp"

#include <algorithm>

#include "mad/readings.hpp"
#include "sm/rules.hpp"

namespace rdmactl::sm {
namespace {

constexpr Duration reading_limit = 10s;

struct PkeyReading {
    PortPkeys ports;
    bool complete = true;
};

// Only of the ports whose tables show what a master has chosen.
PkeyReading read_assigned_pkeys(mad::Fabric& fabric, const mad::Topology& topology) {
    // A port that is not active has yet to be swept. But when the one cable of a subnet has been
    // down, a manager's own port is all that is left to go by.
    auto ids = topology.end_ports();
    std::erase_if(ids, [&topology](mad::PortId id) {
        const auto& port = topology.port(id);
        return topology.node(id).is_switch || !(port.active || port.has_manager);
    });
    auto& agent = fabric.agent();
    const auto whole = agent.deadline();
    agent.set_deadline(whole.within(reading_limit));
    const auto tables = mad::read_pkey_tables(agent, topology, ids);
    agent.set_deadline(whole);

    PkeyReading reading{.complete = topology.complete && tables.size() == ids.size()};
    for (const auto& [id, table] : tables) {
        const bool is_unswept =
            !topology.port(id).active && (table.empty() || table == config::Pkeys{0xffff});
        // opensm leaves out what does not fit.
        const bool is_full = table.size() >= topology.node(id).pkey_table_size;
        if (!is_unswept && !is_full)
            reading.ports[topology.port(id).guid] = config::effective_pkeys(table);
    }
    return reading;
}

// The master, or else the port that swept last, which may have died.
std::string last_master(mad::Fabric& fabric, const mad::SubnetMap& map) {
    if (const auto* master = map.master()) return master->guid;
    const int lid = fabric.local_port().value_or(mad::LocalPort{}).sm_lid;
    for (const auto id : map.topology.end_ports())
        if (map.topology.port(id).owns(lid)) return map.topology.port(id).guid;
    return map.peers.empty() ? "" : map.peers[0].manager.guid;
}

// What a manager gave the ports when it last took over from ours, if that was not our file's.
struct HeirPkeys {
    PortPkeys ports;
    RDMACTL_FIELDS(HeirPkeys, ports)
};

constexpr std::string_view heir_prefix = "pkeys-of-";

// It outlives a reboot, as a shutdown hands over too.
std::string heir_file(const std::string& ours, const std::string& heir) {
    return strf("{}/{}{}.json", config::opensm_cache(ours), heir_prefix, heir);
}

Finding unchecked(std::string_view why) {
    return warning_finding(Code::partition_config,
                           strf("the new master may have other partitions: {}", why),
                           "rdmactl sm partitions");
}

Result<> check_local_heir(const config::Partitions& ours, const Result<config::Partitions>& theirs,
                          const std::string& heir) {
    if (theirs && have_same_members(ours, *theirs)) return {};
    return fail(Code::partition_config,
                strf("our standby on {} would take over with other partitions: {}", heir,
                     !theirs                ? theirs.error().message
                     : theirs->path.empty() ? "it has no partitions.conf"
                                            : "it reads " + theirs->path),
                "Give both ports the same partition_config_file, or add --force.");
}

}  // namespace

Result<Findings> check_takeover(mad::Fabric& fabric, const mad::SubnetMap& map,
                                const mad::Manager& ours, const config::Partitions& file,
                                Consent consent) {
    auto others = map.managers();
    std::erase_if(others, [&ours](const mad::Manager& one) { return !may_succeed(one, ours); });
    const auto reading = read_assigned_pkeys(fabric, map.topology);
    const auto takeover =
        predict_takeover(reading.ports, file, {.from = last_master(fabric, map), .to = ours.guid});
    auto findings = TRY(judge_takeover(takeover, file, ours, others, consent));
    if (findings.empty() && !reading.complete && !others.empty() && outranks(ours, others[0]))
        findings.push_back(unchecked("some ports did not give their P_Keys"));
    return findings;
}

Result<> check_heir(const Root& root, const mad::Manager& ours, const mad::Manager& heir) {
    // Without a good file of our own there is nothing to keep, and leaving may be the cure.
    const auto file = Instance(root, ours.guid).partitions();
    if (!file) return {};
    if (heir.ours)
        return check_local_heir(*file, Instance(root, heir.guid).partitions(), heir.guid);

    constexpr size_t max_size = size_t{64} << 20;
    const auto known =
        from_json<HeirPkeys>(root.read(heir_file(ours.guid, heir.guid), max_size).value_or(""));
    if (!known) return {};
    const auto takeover =
        review_takeover(configured_pkeys(known->ports, *file, ours.guid), known->ports, *file,
                        {.from = ours.guid, .to = heir.guid});
    if (!takeover.files_differ) return {};
    return fail(Code::partition_config,
                strf("the standby {} ({}) changed the partitions when it last took over: {}",
                     heir.guid, heir.node, takeover.text()),
                "Copy this host's partitions.conf to it. Only a handover can show that it has the "
                "file, so then add --force.");
}

bool remembers_an_heir(const Root& root, const std::string& ours) {
    return std::ranges::any_of(root.list(config::opensm_cache(ours)), [](const std::string& name) {
        return name.starts_with(heir_prefix);
    });
}

Handover::Handover(mad::Fabric& fabric, const mad::SubnetMap& map, mad::Manager ours)
    : fabric_(fabric), topology_(map.topology), ours_(std::move(ours)) {
    auto reading = read_assigned_pkeys(fabric_, topology_);
    before_ = std::move(reading.ports);
    has_read_all_ = reading.complete;
}

Findings Handover::review(const Root& root, Deadline deadline) {
    // opensm sets every P_Key before it gives any port its own LID as the master's.
    mad::Manager heir;
    const auto has_swept = [&] {
        heir = fabric_.master().value_or(ours_);
        return heir.guid != ours_.guid;
    };
    if (!wait_until(deadline, has_swept, 100ms))
        return {unchecked("its first sweep has not reached this host yet")};

    const auto after = read_assigned_pkeys(fabric_, topology_);
    const auto file = Instance(root, ours_.guid).partitions();
    const auto takeover =
        review_takeover(before_, after.ports, file ? std::optional(*file) : std::nullopt,
                        {.from = ours_.guid, .to = heir.guid});
    const auto message = strf("the new master {} ({}) has changed the partitions: {}", heir.guid,
                              heir.node, takeover.text());
    const auto record = heir_file(ours_.guid, heir.guid);
    // The finding matters more than the record, so a full disk does not hide it.
    if (takeover.files_differ) {
        std::ignore = root.replace(record, to_json(HeirPkeys{after.ports}), private_mode);
        const int priority =
            outranks(ours_, heir) ? ours_.priority : std::min(heir.priority + 1, max_priority);
        return {{Code::partition_config, Severity::error, Where::fabric, message,
                 strf("Copy this host's partitions.conf to it, and sweep there. To take the subnet "
                      "back at once: rdmactl sm restart --port {} --priority {} --force",
                      ours_.guid, priority)}};
    }
    if (!has_read_all_ || !after.complete)
        return {unchecked("some ports did not give their P_Keys")};
    std::ignore = root.remove(record);
    if (takeover.changes.empty()) return {};
    return {
        {Code::partition_config, Severity::warning, Where::fabric, message,
         "This host's partitions.conf gives the same. To see the members: rdmactl sm partitions"}};
}

}  // namespace rdmactl::sm
