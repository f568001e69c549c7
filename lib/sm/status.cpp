#include "sm/status.hpp"

#include <algorithm>

#include "sm/admission.hpp"
#include "sm/handover.hpp"
#include "sm/rules.hpp"
#include "sm/turn.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::sm {
namespace {

using api::SmState;

enum class Depth { master_only, whole_fabric };

// Side by side, since each port waits seconds for a master that has died.
std::vector<Result<mad::SubnetView>> view_subnets(const std::vector<host::Port>& ports,
                                                  const Call& call) {
    if (ports.size() == 1) return {mad::view_subnet(call.root, ports[0], call.deadline)};
    std::vector<varlink::Isolated> queries;
    queries.reserve(ports.size());
    for (const auto& port : ports)
        queries.push_back(
            {"the query of " + port.label(), call.deadline,
             [&] { return varlink::encode(mad::view_subnet(call.root, port, call.deadline)); }});
    std::vector<Result<mad::SubnetView>> views;
    for (const auto& reply : varlink::isolate(queries))
        views.push_back(varlink::result_in<mad::SubnetView>(reply));
    return views;
}

// Gathers what grade() goes by.
class Observer {
  public:
    Observer(Depth depth, const Call& call)
        : depth_(depth), call_(call), systemd_(host::Systemd::connect(call.deadline)) {
        // Without systemd we can have no instance, but the fabric can still be asked.
        if (systemd_) units_ = host::opensm_units(*systemd_).value_or(Units{});
    }

    const Units& units() const { return units_; }

    std::vector<PortEvidence> observe(const std::vector<host::Port>& ports) {
        const auto views = view_subnets(ports, call_);
        std::vector<PortEvidence> all;
        all.reserve(ports.size());
        for (size_t i = 0; i < ports.size(); ++i) all.push_back(observe(ports[i], views[i]));
        return all;
    }

    PortEvidence about_unit(api::SmPort port) const {
        const Instance instance(call_.root, port.guid);
        const auto cause = call_.uid == 0 ? instance.failure() : instance.find<Error>();
        if (cause && has_failed(units_, port.guid)) port.error = cause;
        return {.port = std::move(port), .last_failure = cause};
    }

  private:
    PortEvidence observe(const host::Port& port, const Result<mad::SubnetView>& view) {
        auto evidence = about_unit(describe_port(port, view, units_));
        auto& seen = evidence.port;
        if (view) evidence.link = check_link(view->local, port);
        if (seen.running()) read_settings(port, evidence);
        if (depth_ == Depth::master_only) return evidence;

        if (view && evidence.link)
            if (const auto found = find_managers(port, evidence); !found && !seen.error)
                seen.error = found.error();
        if (seen.running() && evidence.last_failure)
            evidence.restarts =
                systemd_->number(units_.at(port.guid).name, "NRestarts").value_or(0);
        return evidence;
    }

    void read_settings(const host::Port& port, PortEvidence& evidence) const {
        constexpr uint64_t default_prefix = 0xfe80000000000000;
        const auto conf = Instance(call_.root.with_full_access(), port.guid).last_conf();
        if (!conf) return;
        evidence.subnet_prefix = conf->number("subnet_prefix").value_or(default_prefix);
        if (evidence.port.state == SmState::master)
            evidence.partitions_in_force = check_partitions_in_force(port, call_.root);
        if (const auto file = config::load_partitions(call_.root, *conf);
            !file && file.error().number != EACCES)
            evidence.partitions_file = Failure(file.error());
    }

    Result<> find_managers(const host::Port& port, PortEvidence& evidence) {
        auto fabric = TRY(mad::Fabric::open(call_.root, port, call_.deadline));
        const auto& map = discover_from(fabric, port);
        set_managers(evidence.port, map.managers(), units_);
        if (evidence.port.state == SmState::standby)
            evidence.takeover = check_standby(fabric, map, port);
        if (map.complete) return {};
        return fail(Code::timeout, strf("the search of the fabric behind {} did not finish, so it "
                                        "may have more subnet managers",
                                        port.label()));
    }

    // Our partitions.conf and the master's may have come to differ since the standby joined.
    Result<> check_standby(mad::Fabric& fabric, const mad::SubnetMap& map,
                           const host::Port& port) const {
        const auto file = Instance(call_.root.with_full_access(), port.guid).partitions();
        const auto managers = map.managers();
        const auto ours = std::ranges::find(managers, port.guid, &api::Manager::guid);
        if (!file || ours == managers.end()) return {};
        const auto may_join = check_takeover(fabric, map, *ours, *file, Consent::none);
        if (may_join) return {};
        // As with `sm partitions`, only root is told who is in which partition.
        if (call_.uid == 0) return Failure(may_join.error());
        return fail(Code::partition_config,
                    strf("as master, opensm on {} would change the partitions", port.guid));
    }

    // Ports on one subnet share one walk.
    const mad::SubnetMap& discover_from(mad::Fabric& fabric, const host::Port& port) {
        for (const auto& map : maps_)
            if (map.ports.contains(port.guid)) return map;
        call_.progress(strf("Searching the fabric behind {}", port.label()));
        return maps_.emplace_back(fabric.discover(discovery_limit));
    }

    Depth depth_;
    const Call& call_;
    Result<host::Systemd> systemd_;
    Units units_;
    std::vector<mad::SubnetMap> maps_;
};

api::SmReply reply_from(const std::vector<PortEvidence>& evidence, const Root& root) {
    auto reply = grade(evidence);
    reply.enabled = config::Config::load(root).is_yes(config::Key::sm_start);
    return reply;
}

// Fails unless a manager of another host would keep the subnet as it is.
Result<> check_succession(const api::SmPort& port, const Root& root) {
    if (port.managers.empty()) return {};
    Strings leaving;
    api::Manager ours;
    for (const auto& manager : port.managers) {
        if (manager.ours) leaving.push_back(manager.guid);
        if (manager.guid == port.guid) ours = manager;
    }
    const auto heir = heir_of(ours, port.managers, leaving);
    if (!heir)
        return fail(
            Code::no_standby, strf("opensm on {} is the fabric's only subnet manager", port.name),
            strf("Start a standby on another host, or run: rdmactl sm stop --port {}", port.guid));
    if (port.state != SmState::master) return {};
    return check_heir(root, ours, *heir).map_error([&port](Error error) {
        error.remedy = strf(
            "Copy this host's partitions.conf to it, and then run: rdmactl sm stop "
            "--port {} --force",
            port.guid);
        return error;
    });
}

}  // namespace

api::SmReply describe(const std::vector<host::Port>& ports, const Call& call) {
    return reply_from(Observer(Depth::master_only, call).observe(ports), call.root);
}

Result<> check_partitions_in_force(const host::Port& port, const Root& root) {
    const Instance instance(root.with_full_access(), port.guid);
    const auto conf = instance.last_conf();
    if (!conf || !dropped_partitions(instance.log_of_run())) return {};
    const auto file = config::load_partitions(root, *conf);
    // A log that omits sweeps cannot show that a later one has taken the mended file.
    if (file && !logs_sweeps(*conf)) return {};
    Error error{Code::partition_config,
                strf("opensm on {} has rejected partitions.conf and dropped every partition, so "
                     "all ports reach each other now",
                     port.label()),
                persistent_fix("rdmactl sm sweep", Jobs::disturbed)};
    // If the file is private, root's sweep names the line.
    if (!file && file.error().number != EACCES) {
        error.remedy = file.error().remedy.text + " Then run: rdmactl sm sweep";
        error.details = {file.error().message};
    }
    return Failure(error);
}

Result<Strings> select_guids(const Strings& known, const Strings& names,
                             const std::vector<host::Port>& ports) {
    if (names.empty()) return known;
    std::set<std::string> chosen;
    for (const auto& name : names) {
        const auto guid = host::format_guid(host::parse_guid(name).value_or(0));
        if (contains(known, guid))
            chosen.insert(guid);
        else
            for (const auto& port : TRY(named_ports(ports, {name})))
                if (contains(known, port.guid)) chosen.insert(port.guid);
    }
    return Strings(chosen.begin(), chosen.end());
}

Result<api::SmReply> status(const api::SmRequest& request, const Call& call) {
    const auto ports = TRY(named_ports(mad::read_ports_with_access(call.root), request.ports));
    // Root may be asking because the fabric is in trouble, and does not queue behind a scan.
    const auto turn =
        TRY(call.uid == 0 ? Fd{} : take_turn(call, call.deadline.within(discovery_limit / 2)));
    Observer observer(Depth::whole_fabric, call);
    auto evidence = observer.observe(ports);
    for (const auto& [guid, unit] : observer.units())
        if (request.ports.empty() && std::ranges::count(ports, guid, &host::Port::guid) == 0)
            evidence.push_back(
                observer.about_unit(describe_unit(guid, "a missing port", observer.units())));
    return reply_from(evidence, call.root);
}

void explain_failure(api::SmPort& port, const host::OpensmUnits& units, const Root& root) {
    if (!has_failed(units, port.guid)) return;
    if (auto cause = Instance(root, port.guid).find<Error>()) port.error = std::move(cause);
}

StopImpact stop_impact(const Call& call) {
    StopImpact impact;
    const auto ports = named_ports(host::read_ports(call.root), {});
    if (!ports || ports->empty()) return impact;
    Observer observer(Depth::whole_fabric, call);
    for (const auto& port : *ports) {
        const auto unit = observer.units().find(port.guid);
        if (unit == observer.units().end() || !unit->second.running()) {
            auto fabric = mad::Fabric::open(call.root, port, call.deadline);
            const auto free = fabric ? check_port_free(*fabric, port, call.deadline) : Result<>{};
            if (!free && free.error().code == Code::sm_conflict)
                impact.foreign.push_back(to_finding(free.error()));
            continue;
        }
        impact.ours.push_back(port.label());
        const auto seen = observer.observe({port}).at(0).port;
        if (const auto kept = check_succession(seen, call.root); !kept)
            impact.irreplaceable.push_back(to_finding(kept.error()));
    }
    return impact;
}

Result<api::SmLogsReply> logs(const api::SmLogsRequest& request, const Call& call) {
    api::SmLogsReply reply;
    const auto ports = host::read_ports(call.root);
    for (const auto& guid : TRY(select_guids(logged_guids(call.root), request.ports, ports))) {
        const Instance instance(call.root, guid);
        if (access(call.root.path(instance.log_file()).c_str(), R_OK) < 0)
            return fail_errno(strf("cannot read {}", instance.log_file()));
        auto lines = instance.log_since(0);
        if (lines.size() > request.lines) lines.erase(lines.begin(), lines.end() - request.lines);
        reply.logs.push_back({guid, instance.log_file(), std::move(lines)});
    }
    return reply;
}

}  // namespace rdmactl::sm
