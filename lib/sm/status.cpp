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

api::SmPort from_unit(const std::string& guid, const std::string& name, const Units& units) {
    api::SmPort seen{.guid = guid, .name = name};
    const auto found = units.find(guid);
    if (found == units.end()) return seen;
    const auto& unit = found->second;
    seen.state = unit.active_state == "failed" ? SmState::failed : SmState::discovering;
    if (seen.state == SmState::failed)
        seen.error = Error{Code::sm_failed, strf("{} has failed", unit.name),
                           strf("journalctl -n 20 -u {}", unit.name)};
    return seen;
}

void set_managers(api::SmPort& seen, std::vector<api::Manager> managers, const Units& units) {
    for (auto& manager : managers) {
        const auto unit = units.find(manager.guid);
        manager.ours = unit != units.end() && unit->second.sub_state == "running";
    }
    const bool has_master = !managers.empty() && managers[0].state == SmState::master;
    seen.master_guid = has_master ? std::optional(managers[0].guid) : std::nullopt;
    seen.managers = std::move(managers);
}

// Side by side, since each port waits seconds for a master that has died.
std::vector<mad::SubnetView> view_subnets(const std::vector<host::Port>& ports, const Call& call) {
    if (ports.size() == 1) return {mad::view_subnet(call.root, ports[0], call.deadline)};
    std::vector<varlink::Isolated> queries;
    queries.reserve(ports.size());
    for (const auto& port : ports)
        queries.push_back({"the query of " + port.label(), call.deadline, [&] {
                               return to_json(mad::view_subnet(call.root, port, call.deadline));
                           }});
    std::vector<mad::SubnetView> views;
    for (const auto& reply : varlink::isolate(queries)) {
        auto view = varlink::result_in<mad::SubnetView>(reply);
        views.push_back(view ? std::move(*view) : mad::SubnetView{.error = view.error()});
    }
    return views;
}

std::vector<ManagedSubnet> managed_subnets(const std::vector<api::SmPort>& ports,
                                           const Root& root) {
    constexpr uint64_t default_prefix = 0xfe80000000000000;
    std::vector<ManagedSubnet> subnets;
    for (const auto& port : ports)
        if (const auto conf = Instance(root, port.guid).last_conf();
            conf && port.running() && port.master_guid)
            subnets.push_back({port.name, *port.master_guid,
                               conf->number("subnet_prefix").value_or(default_prefix)});
    return subnets;
}

class Observer {
  public:
    Observer(Depth depth, const Call& call)
        : depth_(depth), call_(call), systemd_(host::Systemd::connect(call.deadline)) {
        // Without systemd we can have no instance, but the fabric can still be asked.
        if (systemd_) units_ = host::opensm_units(*systemd_).value_or(Units{});
    }

    api::SmReply describe(const std::vector<host::Port>& ports) {
        api::SmReply reply{.enabled =
                               config::Config::load(call_.root).is_yes(config::Key::sm_start)};
        const auto views = view_subnets(ports, call_);
        for (size_t i = 0; i < ports.size(); ++i)
            reply.ports.push_back(observe(ports[i], views[i], reply.findings));
        append(reply.findings, check_prefixes(managed_subnets(reply.ports, call_.root)));
        return reply;
    }

    const Units& units() const { return units_; }

    void explain(api::SmPort& seen) const {
        const auto unit = units_.find(seen.guid);
        if (unit == units_.end() || unit->second.active_state != "failed") return;
        if (auto cause = last_failure(seen.guid)) seen.error = std::move(cause);
    }

    api::SmPort observe(const host::Port& port, const mad::SubnetView& view, Findings& findings) {
        auto seen = describe_port(port, view, units_);
        explain(seen);
        const auto link = check_link(view.local, port);
        if (!view.error && !link)
            findings.emplace_back(to_finding(link.error(), Severity::warning)).port = port.label();
        if (seen.running()) note_partitions(port, seen.state, findings);
        if (depth_ == Depth::master_only) return seen;

        if (link)
            if (const auto found = find_managers(port, seen, findings); !found && !seen.error)
                seen.error = found.error();
        if (seen.running()) note_restarts(port, findings);
        for (const auto& other : seen.managers)
            if (other.key != 0 && seen.managers[0].key != 0)
                if (const auto same = check_key(seen.managers[0], other); !same)
                    findings.push_back(
                        {Code::sm_conflict, Severity::warning, Where::fabric,
                         strf("{} ({}) and {} ({}) have different SM_Keys, and ignore each other",
                              seen.managers[0].guid, seen.managers[0].node, other.guid, other.node),
                         "Give every manager's opensm.conf the same sm_key."});
        return seen;
    }

  private:
    std::optional<Error> last_failure(const std::string& guid) const {
        const Instance instance(call_.root, guid);
        return call_.uid == 0 ? instance.failure() : instance.find<Error>();
    }

    Result<> find_managers(const host::Port& port, api::SmPort& seen, Findings& findings) {
        auto fabric = TRY(mad::Fabric::open(call_.root, port, call_.deadline));
        const auto& map = discover_from(fabric, port);
        set_managers(seen, map.managers(), units_);
        if (seen.state == SmState::standby) note_standby(fabric, map, port, findings);
        if (map.complete) return {};
        return fail(Code::timeout, strf("the search of the fabric behind {} did not finish, so it "
                                        "may have more subnet managers",
                                        seen.name));
    }

    // The files may have parted since the standby joined.
    void note_standby(mad::Fabric& fabric, const mad::SubnetMap& map, const host::Port& port,
                      Findings& findings) const {
        const auto file = Instance(call_.root.with_full_access(), port.guid).partitions();
        const auto managers = map.managers();
        const auto ours = std::ranges::find(managers, port.guid, &api::Manager::guid);
        if (!file || ours == managers.end()) return;
        const auto may_join = check_takeover(fabric, map, *ours, *file, Consent::none);
        if (may_join) return;
        // As with `sm partitions`, only root is told who is in which partition.
        findings.push_back(warning_finding(
            Code::partition_config,
            call_.uid == 0 ? may_join.error().message
                           : strf("as master, opensm on {} would change the partitions", port.guid),
            share_partitions));
    }

    void note_partitions(const host::Port& port, SmState state, Findings& findings) const {
        if (const auto in_force =
                state == SmState::master ? check_partitions_in_force(port, call_.root) : Result<>{};
            !in_force)
            return findings.push_back(to_finding(in_force.error()));
        // A master reads the file at every heavy sweep, asked for or not.
        const auto conf = Instance(call_.root.with_full_access(), port.guid).last_conf();
        if (const auto file =
                config::load_partitions(call_.root, conf.value_or(config::OpensmConf{}));
            conf && !file && file.error().number != EACCES)
            findings.push_back(to_finding(file.error(), Severity::warning));
    }

    // Crashes that are too far apart to count as a loop should still be seen.
    void note_restarts(const host::Port& port, Findings& findings) {
        const Instance instance(call_.root, port.guid);
        const auto last = last_failure(port.guid);
        const auto count = last ? systemd_->number(instance.unit(), "NRestarts").value_or(0) : 0;
        if (count > 0)
            findings.push_back(warning_finding(
                Code::sm_failed,
                strf("{}; systemd has restarted it {}", last->message, count_of(count, "time")),
                last->remedy));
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
    return Observer(Depth::master_only, call).describe(ports);
}

Result<> check_partitions_in_force(const host::Port& port, const Root& root) {
    const Instance instance(root.with_full_access(), port.guid);
    const auto conf = instance.last_conf();
    if (!conf ||
        !dropped_partitions(instance.log_since(instance.find<Run>().value_or(Run{}).log_start)))
        return {};
    const auto file = config::load_partitions(root, *conf);
    // Such a log does not tell of the sweep that mended it.
    if (file && !logs_sweeps(*conf)) return {};
    Error error{Code::partition_config,
                strf("opensm on {} has rejected partitions.conf and dropped every partition, so "
                     "all ports reach each other now",
                     port.label()),
                "rdmactl sm sweep"};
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
    const auto ports = TRY(named_ports(host::read_ports(call.root), request.ports));
    // Root may be asking because the fabric is in trouble, and does not queue behind a scan.
    const auto turn =
        TRY(call.uid == 0 ? Fd{} : take_turn(call, call.deadline.within(discovery_limit / 2)));
    Observer observer(Depth::whole_fabric, call);
    auto reply = observer.describe(ports);
    if (!request.ports.empty()) return reply;

    for (const auto& [guid, unit] : observer.units())
        if (std::ranges::find(ports, guid, &host::Port::guid) == ports.end())
            observer.explain(
                reply.ports.emplace_back(from_unit(guid, "a missing port", observer.units())));
    return reply;
}

api::SmPort describe_port(const host::Port& port, const mad::SubnetView& view,
                          const host::OpensmUnits& units) {
    auto seen = from_unit(port.guid, port.label(), units);
    if (const auto& ours = view.local_manager; seen.running() && ours) {
        seen.state = ours->state == SmState::inactive ? SmState::standby : ours->state;
    } else if (seen.running() && view.local.has_manager) {
        seen.state = SmState::failed;
        seen.error =
            Error{Code::sm_failed, strf("opensm on {} is running but does not answer", seen.name),
                  strf("rdmactl sm restart --port {}", seen.guid)};
    }
    if (!seen.error) seen.error = view.error;
    if (view.master) set_managers(seen, {*view.master}, units);
    return seen;
}

void explain_failure(api::SmPort& port, const host::OpensmUnits& units, const Root& root) {
    if (!units.contains(port.guid) || units.at(port.guid).active_state != "failed") return;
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
        Findings ignored;
        const auto seen =
            observer.observe(port, mad::view_subnet(call.root, port, call.deadline), ignored);
        if (const auto kept = check_succession(seen, call.root); !kept)
            impact.only.push_back(to_finding(kept.error()));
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
