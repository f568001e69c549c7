#include "sm/status.hpp"

#include <algorithm>

#include "sm/admission.hpp"
#include "sm/rules.hpp"

namespace rdmactl::sm {
namespace {

using api::SmState;

enum class Depth { master_only, whole_fabric };

// A walk loads the whole fabric, so ordinary users take turns.
Result<Fd> take_turn(const Call& call) {
    if (call.uid == 0) return Fd{};
    auto lock =
        call.root.lock("/run/rdmactl/survey.lock", call.deadline.within(discovery_limit / 2));
    // A private daemon may not open the lock, but neither may it send management packets.
    if (lock || lock.error().code != Code::busy) return std::move(lock).value_or(Fd{});
    return fail(Code::busy, "other users' requests are already searching the fabric",
                "Try again in a moment.");
}

class Observer {
  public:
    Observer(Depth depth, const Call& call)
        : depth_(depth), call_(call), systemd_(host::Systemd::connect(call.deadline)) {
        // Without systemd we can have no instance, but the fabric can still be asked.
        if (systemd_) units_ = our_units(*systemd_).value_or(Units{});
    }

    api::SmReply describe(const std::vector<host::Port>& ports) {
        api::SmReply reply{.enabled =
                               config::Config::load(call_.root).is_yes(config::Key::sm_start)};
        for (const auto& port : ports) reply.ports.push_back(observe(port, reply.findings));
        return reply;
    }

    const Units& units() const { return units_; }

    api::SmPort observe(const host::Port& port, Findings& findings) {
        auto seen = from_unit(port.guid, port.label());
        if (const auto asked = ask_fabric(port, seen, findings); !asked && !seen.error)
            seen.error = asked.error();
        for (auto& manager : seen.managers) {
            const auto unit = units_.find(manager.guid);
            manager.ours = unit != units_.end() && unit->second.sub_state == "running";
        }
        if (!seen.managers.empty() && seen.managers[0].state == SmState::master)
            seen.master_guid = seen.managers[0].guid;
        if (depth_ == Depth::whole_fabric && seen.running()) note_restarts(port, findings);
        return seen;
    }

    api::SmPort from_unit(const std::string& guid, const std::string& name) const {
        api::SmPort seen{.guid = guid, .name = name};
        const auto unit = units_.find(guid);
        if (unit == units_.end()) return seen;
        seen.state = SmState::discovering;
        if (unit->second.active_state == "failed") {
            seen.state = SmState::failed;
            seen.error =
                Instance(call_.root, guid)
                    .find<Error>()
                    .value_or(Error{Code::sm_failed, strf("{} has failed", unit->second.name),
                                    strf("journalctl -n 20 -u {}", unit->second.name)});
        }
        return seen;
    }

  private:
    Result<> ask_fabric(const host::Port& port, api::SmPort& seen, Findings& findings) {
        auto fabric = TRY(mad::Fabric::open(call_.root, port, call_.deadline));
        const auto local = TRY(fabric.local_port());
        if (seen.running() && local.has_manager) ask_ours(fabric, seen);
        if (const auto link = check_link(local, port); !link) {
            findings.push_back(to_finding(link.error(), Severity::warning));
        } else if (depth_ == Depth::master_only) {
            if (seen.error && local.has_manager && local.last_swept_from_here()) return {};
            if (auto master = fabric.master()) seen.managers.push_back(std::move(*master));
        } else {
            const auto& map = discover_from(fabric, port);
            for (const auto& peer : map.peers) seen.managers.push_back(peer.manager);
            if (!map.complete)
                return fail(Code::timeout, strf("the search of the fabric behind {} did not "
                                                "finish, so it may have more subnet managers",
                                                seen.name));
        }
        return {};
    }

    static void ask_ours(mad::Fabric& fabric, api::SmPort& seen) {
        // opensm ignores SMInfo for a moment after it has claimed the port.
        auto ours = fabric.local_manager();
        if (!ours) ours = fabric.local_manager();
        if (ours) {
            seen.state = ours->state == SmState::inactive ? SmState::standby : ours->state;
        } else if (fabric.local_port().value_or(mad::LocalPort{}).has_manager) {
            seen.state = SmState::failed;
            seen.error = Error{Code::sm_failed,
                               strf("opensm on {} is running but does not answer", seen.name),
                               strf("rdmactl sm restart --port {}", seen.guid)};
        }
    }

    // Crashes that are too far apart to count as a loop should still be seen.
    void note_restarts(const host::Port& port, Findings& findings) {
        const Instance instance(call_.root, port.guid);
        const auto last = instance.find<Error>();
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

bool has_heir(const api::SmPort& port) {
    return std::ranges::any_of(port.managers, [](const api::Manager& manager) {
        return !manager.ours && manager.state != SmState::inactive;
    });
}

}  // namespace

api::SmReply describe(const std::vector<host::Port>& ports, const Call& call) {
    return Observer(Depth::master_only, call).describe(ports);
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
    const auto turn = TRY(take_turn(call));
    Observer observer(Depth::whole_fabric, call);
    auto reply = observer.describe(ports);
    if (!request.ports.empty()) return reply;

    for (const auto& [guid, unit] : observer.units())
        if (std::ranges::find(ports, guid, &host::Port::guid) == ports.end())
            reply.ports.push_back(observer.from_unit(guid, "a missing port"));
    return reply;
}

std::vector<api::SmPort> glance(const std::vector<host::Port>& ports, const Call& call) {
    const auto infiniband = named_ports(ports, {}).value_or(std::vector<host::Port>{});
    if (infiniband.empty()) return {};
    return describe(infiniband, call).ports;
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
        const auto seen = observer.observe(port, ignored);
        if (!seen.managers.empty() && !has_heir(seen))
            impact.only.push_back(error_finding(
                Code::no_standby,
                strf("opensm on {} is the fabric's only subnet manager", port.label()),
                "Start a standby on another host, or run: rdmactl sm stop"));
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
