// The methods that change something. systemd runs opensm; these ask it to, and then hold it to
// what the fabric says.

#include <algorithm>
#include <csignal>

#include "sm/admission.hpp"
#include "sm/rules.hpp"
#include "sm/status.hpp"

namespace rdmactl::sm {
namespace {

using api::SmState;
using config::Key;

constexpr Duration poll_interval = 100ms;
// For a master to notice that it is outranked, or a new one to reach our port.
constexpr Duration election_limit = 30s;
// Kept back from every wait, to describe the outcome.
constexpr Duration reporting_time = 10s;

enum class NoLink { refuse, start_later };

struct Suspended {
    SmOverrides wishes;  // the stored name
    RDMACTL_FIELDS(Suspended, wishes)
};

class Control {
  public:
    static Result<Control> begin(const Call& call) {
        auto systemd = TRY(host::Systemd::connect(call.deadline));
        auto units = TRY(host::opensm_units(systemd));
        return Control(call, std::move(systemd), std::move(units));
    }

    Result<api::SmReply> start(const api::SmStartRequest& request, NoLink no_link) {
        const auto ports = TRY(choose(request));
        const auto settings = TRY(Settings::load(call_.root));
        for (const auto& port : ports) {
            if (is_up(port.guid))
                TRY(confirm(port, request.priority));
            else
                TRY(launch(port, settings, {request.priority, request.force}, no_link));
        }
        return reply(ports);
    }

    Result<api::SmReply> stop(const api::SmRequest& request) {
        auto guids = TRY(select_guids(instances(), request.ports, ports_));
        // Standbys go first, lest a master hand over to one that is about to stop.
        std::ranges::partition(guids, [this](const auto& guid) { return !is_master(guid); });
        std::vector<host::Port> stopped;
        for (const auto& guid : guids) {
            TRY(halt(guid));
            if (const auto* port = port_of(guid)) stopped.push_back(*port);
        }
        if (guids.empty()) actions_.emplace_back("No subnet manager of ours is running.");
        for (const auto& port : stopped) await_successor(port);
        return reply(stopped);
    }

    Result<api::SmReply> restart(const api::SmStartRequest& request) {
        auto named = request;
        if (named.ports.empty())
            for (const auto& guid : instances())
                if (port_of(guid) != nullptr) named.ports.push_back(guid);
        // Whatever would keep opensm from coming back must show before it is stopped.
        const auto ports = TRY(choose(named));
        const auto settings = TRY(Settings::load(call_.root));
        for (const auto& port : ports) {
            auto overrides = overrides_for_return(port.guid);
            if (request.priority) overrides.priority = request.priority;
            overrides.force = overrides.force || request.force;
            if (is_up(port.guid)) {
                TRY(admit(port, settings, overrides));
                TRY(halt(port.guid));
            }
            TRY(launch(port, settings, overrides, NoLink::refuse));
        }
        return reply(ports);
    }

    Result<api::SmReply> suspend(const std::string& name) {
        const auto guid = TRY(named_ports(ports_, {name})).front().guid;
        const Suspended suspended{overrides_for_return(guid)};
        auto reply = stop({{guid}});
        if (reply) TRY(Instance(call_.root, guid).leave(suspended));
        return reply;
    }

    Result<api::SmReply> resume(const std::string& name) {
        const auto guid = TRY(named_ports(ports_, {name})).front().guid;
        const auto overrides =
            Instance(call_.root, guid).find<Suspended>().value_or(Suspended{}).wishes;
        return start({{guid}, overrides.priority, overrides.force}, NoLink::start_later);
    }

    Result<api::SmReply> sweep(const api::SmRequest& request) {
        std::vector<host::Port> masters;
        const auto guids = TRY(select_guids(instances(), request.ports, ports_));
        for (const auto& guid : guids)
            if (is_master(guid)) masters.push_back(*port_of(guid));
        if (masters.empty() && std::ranges::any_of(guids, [this](auto& g) { return is_up(g); }))
            return fail(Code::refused, "our opensm is not the master, and only a master sweeps",
                        "Sweep on the master's host. To find it: rdmactl sm status");
        if (masters.empty())
            return fail(Code::refused, "no subnet manager of ours is running", "rdmactl sm start");
        const auto settings = TRY(Settings::load(call_.root));
        for (const auto& port : masters) TRY(sweep_from(port, settings));
        return reply(masters);
    }

  private:
    Control(const Call& call, host::Systemd systemd, Units units)
        : call_(call),
          waits_(call.deadline.left() - std::min(reporting_time, call.deadline.left() / 4)),
          systemd_(std::move(systemd)),
          units_(std::move(units)),
          ports_(host::read_ports(call.root)) {}

    Strings instances() const {
        Strings guids;
        for (const auto& [guid, unit] : units_) guids.push_back(guid);
        return guids;
    }

    const host::Port* port_of(const std::string& guid) const {
        const auto port = std::ranges::find(ports_, guid, &host::Port::guid);
        return port == ports_.end() ? nullptr : &*port;
    }

    bool is_up(const std::string& guid) const {
        const auto unit = units_.find(guid);
        return unit != units_.end() && unit->second.sub_state == "running";
    }

    // A port stays open for the whole call, so that late answers have somewhere to go.
    Result<mad::Fabric*> open(const host::Port& port) {
        if (!fabrics_.contains(port.guid))
            fabrics_.emplace(port.guid, TRY(mad::Fabric::open(call_.root, port, call_.deadline)));
        return &fabrics_.at(port.guid);
    }

    bool is_master(const std::string& guid) {
        if (!is_up(guid) || port_of(guid) == nullptr) return false;
        auto* fabric = open(*port_of(guid)).value_or(nullptr);
        const auto ours = fabric != nullptr ? fabric->local_manager() : std::nullopt;
        return ours && ours->state == SmState::master;
    }

    // A master that is to come back only lends its place to the standby.
    SmOverrides overrides_for_return(const std::string& guid) {
        if (!units_.contains(guid)) return {};
        return {Instance(call_.root, guid).find<SmOverrides>().value_or(SmOverrides{}).priority,
                is_master(guid)};
    }

    Result<std::vector<host::Port>> choose(const api::SmStartRequest& request) const {
        TRY(check_priority(request.priority));
        const auto config = config::Config::load(call_.root);
        TRY(config.valid());
        // With no port at all to go by, a missing opensm is the first thing to mend.
        if (ports_.empty()) TRY(Settings::load(call_.root));
        return ports_to_start(ports_,
                              request.ports.empty() ? config.list(Key::sm_ports) : request.ports,
                              instances());
    }

    Result<> admit(const host::Port& port, const Settings& settings, const SmOverrides& overrides) {
        auto& fabric = *TRY(open(port));
        if (!is_up(port.guid)) TRY(check_port_free(fabric, port, call_.deadline));
        TRY(check_link(TRY(fabric.local_port()), port));
        if (overrides.force) return {};
        call_.progress(strf("Looking for a master behind {}", port.label()));
        return check_election(
            fabric, {.guid = port.guid, .priority = settings.priority(overrides.priority)});
    }

    Result<> launch(const host::Port& port, const Settings& settings, const SmOverrides& overrides,
                    NoLink no_link) {
        const Instance instance(call_.root, port.guid);
        // It may be between two attempts, with other overrides.
        if (units_.contains(port.guid)) TRY(clear(instance));
        auto admitted = admit(port, settings, overrides);
        const bool later =
            !admitted && admitted.error().code == Code::port_down && no_link == NoLink::start_later;
        if (!admitted && !later) return admitted;

        TRY(instance.forget());
        TRY(instance.leave(overrides));
        systemd_.reset_failed(instance.unit());
        if (later) {
            actions_.push_back(strf("opensm starts on {} when its link comes up.", port.label()));
            return systemd_.enqueue(host::Job::start, instance.unit());
        }
        call_.progress(strf("Starting opensm on {}", port.label()));
        if (const auto started = systemd_.run(host::Job::start, instance.unit()); !started)
            return Failure(instance.find<Error>().value_or(started.error()));
        const auto ours = TRY(await_role(port, instance));
        actions_.push_back(strf("Started opensm on {} as {}, at priority {}.", port.label(),
                                name_of(ours.state), ours.priority));
        return {};
    }

    Result<> confirm(const host::Port& port, std::optional<int> priority) {
        const Instance instance(call_.root, port.guid);
        TRY(instance.discard<Error>());  // it has come back from that one
        const auto ours = TRY(await_role(port, instance));
        if (priority && *priority != ours.priority)
            return fail(
                Code::refused,
                strf("opensm already runs on {}, at priority {}", port.label(), ours.priority),
                strf("rdmactl sm restart --port {} --priority {}", port.guid, *priority));
        actions_.push_back(
            strf("opensm already runs on {} as {}.", port.label(), name_of(ours.state)));
        return {};
    }

    // A running unit proves nothing: opensm takes a moment to fail.
    Result<api::Manager> await_role(const host::Port& port, const Instance& instance) {
        call_.progress(strf("Waiting for opensm on {} to become master or standby", port.label()));
        const auto election = waits_.within(election_limit);
        auto& fabric = *TRY(open(port));
        std::optional<api::Manager> ours;
        std::optional<Error> ending;
        const auto settled = [&] {
            ending = instance.find<Error>();
            if (ending) return true;
            const auto local = fabric.local_port().value_or(mad::LocalPort{});
            if (auto answer = local.has_manager ? fabric.local_manager() : std::nullopt)
                ours = std::move(answer);
            else
                return !ours && election.passed();  // only a large fabric deserves longer
            if (ours->state == SmState::discovering) return false;
            if (ours->state == SmState::master) return local.active && local.last_swept_from_here();
            // One that outranks the master is a standby only until that hands over.
            const auto master = fabric.master();
            return (master && !outranks(*ours, *master)) || election.passed();
        };
        const bool in_time = wait_until(waits_, settled, poll_interval);
        if (ending) return Failure(*ending);
        if (in_time && ours) return *ours;
        const char* how = "does not answer SMInfo";
        if (ours && ours->state == SmState::master)
            how = "is master but has not activated its port";
        if (ours && ours->state != SmState::master) how = "is still discovering the fabric";
        const auto log_start = instance.find<Run>().value_or(Run{}).log_start;
        return Failure(explain_end(port.guid, how, instance.log_since(log_start)));
    }

    Result<> clear(const Instance& instance) {
        TRY(systemd_.run(host::Job::stop, instance.unit()));
        systemd_.reset_failed(instance.unit());
        units_.erase(instance.guid());
        return instance.forget();
    }

    // The unit's own stop hands over, so that `systemctl stop` and a shutdown do too.
    Result<> halt(const std::string& guid) {
        const auto name = port_of(guid) != nullptr ? port_of(guid)->label() : guid;
        call_.progress(strf("Stopping opensm on {}", name));
        TRY(clear(Instance(call_.root, guid)));
        actions_.push_back(strf("Stopped opensm on {}.", name));
        return {};
    }

    void await_successor(const host::Port& port) {
        auto* fabric = open(port).value_or(nullptr);
        if (fabric == nullptr || !fabric->local_port().value_or(mad::LocalPort{}).has_link) return;
        const auto answers = [&fabric] { return fabric->master().has_value(); };
        if (answers()) return;
        const auto map = fabric->discover(discovery_limit);
        const bool has_heir = !map.peers.empty() && map.peers[0].manager.state != SmState::inactive;
        if (has_heir && wait_until(waits_.within(election_limit), answers, poll_interval)) return;
        findings_.push_back(warning_finding(
            has_heir ? Code::no_subnet_manager : Code::no_standby,
            strf("the fabric behind {} has no master now, because {}; established traffic goes on, "
                 "but new connections and hosts need one",
                 port.label(), has_heir ? "its standby has not taken over" : "it has no standby"),
            "rdmactl sm start"));
    }

    Result<> sweep_from(const host::Port& port, const Settings& settings) {
        const Instance instance(call_.root, port.guid);
        TRY(instance.write_conf(settings.site, instance.find<Run>().value_or(Run{}).priority));
        const auto log_start = instance.log_size();
        call_.progress(strf("Sweeping from {}", port.label()));
        TRY(systemd_.signal(instance.unit(), SIGHUP));
        // Only its log says how a sweep went, and only at level INFO.
        constexpr uint64_t log_info = 0x02;
        if ((settings.site.number("log_flags").value_or(log_info) & log_info) == 0) {
            actions_.push_back(strf("Asked opensm on {} to sweep.", port.label()));
            return {};
        }
        const auto logged = [&](std::string_view text) {
            return std::ranges::any_of(instance.log_since(log_start),
                                       [text](const auto& line) { return mentions(line, text); });
        };
        const auto over = [&] { return logged("SUBNET UP") || logged("Errors during init"); };
        wait_until(waits_, over, poll_interval);
        if (!logged("SUBNET UP"))
            return Failure(explain_end(port.guid, "did not complete its sweep",
                                       instance.log_since(log_start)));
        actions_.push_back(strf("Swept the subnet from {}.", port.label()));
        return {};
    }

    api::SmReply reply(const std::vector<host::Port>& ports) {
        fabrics_.clear();
        auto reply = describe(ports, call_);
        reply.actions = actions_;
        reply.findings.insert(reply.findings.end(), findings_.begin(), findings_.end());
        return reply;
    }

    const Call& call_;
    Deadline waits_;
    host::Systemd systemd_;
    Units units_;  // as the call found them, less those that it has stopped
    std::vector<host::Port> ports_;
    std::map<std::string, mad::Fabric> fabrics_;
    Strings actions_;
    Findings findings_;
};

}  // namespace

Result<api::SmReply> start(const api::SmStartRequest& request, const Call& call) {
    return TRY(Control::begin(call)).start(request, NoLink::refuse);
}

Result<api::SmReply> start_with_stack(const Call& call) {
    return TRY(Control::begin(call)).start({}, NoLink::start_later);
}

Result<api::SmReply> stop(const api::SmRequest& request, const Call& call) {
    return TRY(Control::begin(call)).stop(request);
}

Result<api::SmReply> restart(const api::SmStartRequest& request, const Call& call) {
    return TRY(Control::begin(call)).restart(request);
}

Result<api::SmReply> suspend(const std::string& port, const Call& call) {
    return TRY(Control::begin(call)).suspend(port);
}

Result<api::SmReply> resume(const std::string& port, const Call& call) {
    return TRY(Control::begin(call)).resume(port);
}

Result<api::SmReply> sweep(const api::SmRequest& request, const Call& call) {
    return TRY(Control::begin(call)).sweep(request);
}

}  // namespace rdmactl::sm
