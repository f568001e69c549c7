#include "sm/control.hpp"

#include <algorithm>

namespace rdmactl::sm {

// Kept back from every wait, to describe the outcome.
constexpr Duration reporting_time = 10s;

Result<Control> Control::begin(const Call& call, bool dry_run) {
    auto systemd = TRY(host::Systemd::connect(call.deadline));
    auto units = TRY(host::opensm_units(systemd));
    return Control(call, std::move(systemd), std::move(units), dry_run);
}

Control::Control(const Call& call, host::Systemd systemd, Units units, bool dry_run)
    : call_(call),
      waits_(call.deadline.left() - std::min(reporting_time, call.deadline.left() / 4)),
      systemd_(std::move(systemd)),
      units_(std::move(units)),
      ports_(host::read_ports(call.root)),
      outcome_{.dry_run = dry_run} {}

Strings Control::instances() const {
    Strings guids;
    for (const auto& [guid, unit] : units_) guids.push_back(guid);
    return guids;
}

const host::Port* Control::port_of(const std::string& guid) const {
    const auto port = std::ranges::find(ports_, guid, &host::Port::guid);
    return port == ports_.end() ? nullptr : &*port;
}

// A port stays open for the whole call, so that late answers have somewhere to go.
Result<mad::Fabric*> Control::open(const host::Port& port) {
    if (!fabrics_.contains(port.guid))
        fabrics_.emplace(port.guid, TRY(mad::Fabric::open(call_.root, port, call_.deadline)));
    return &fabrics_.at(port.guid);
}

std::optional<api::Manager> Control::running_manager(const std::string& guid) {
    if (!is_up(guid) || port_of(guid) == nullptr) return std::nullopt;
    auto* fabric = open(*port_of(guid)).value_or(nullptr);
    return fabric != nullptr ? fabric->local_manager() : std::nullopt;
}

bool Control::is_master(const std::string& guid) {
    const auto ours = running_manager(guid);
    return ours && ours->state == api::SmState::master;
}

// How to start the instance again as it runs now. A master may then take mastership back on a tie.
SmOverrides Control::overrides_for_return(const std::string& guid) {
    if (!units_.contains(guid)) return {};
    const auto ours = running_manager(guid);
    // If the note is damaged, the running opensm still knows.
    auto overrides =
        Instance(call_.root, guid)
            .find<SmOverrides>()
            .value_or(SmOverrides{ours ? std::optional(ours->priority) : std::nullopt});
    overrides.priority = overrides.priority_under(config::Config::load(call_.root));
    overrides.force = ours && ours->state == api::SmState::master;
    return overrides;
}

Result<Settings> Control::settings_for(const host::Port& port) {
    auto settings = TRY(Settings::load(call_.root, port.guid));
    add_all_new(outcome_.findings,
                TRY(config::load_partitions(call_.root, settings.site)).warnings);
    return settings;
}

Result<> Control::clear(const Instance& instance) {
    if (outcome_.dry_run) return {};
    TRY(systemd_.run(host::Job::stop, instance.unit()));
    if (is_up(instance.guid()))
        append(outcome_.findings, instance.find<HandedOver>().value_or(HandedOver{}).findings);
    systemd_.reset_failed(instance.unit());
    units_.erase(instance.guid());
    return instance.forget();
}

// The unit's own stop hands over, so that `systemctl stop` and a shutdown do too.
Result<> Control::halt(const std::string& guid) {
    const auto name = port_of(guid) != nullptr ? port_of(guid)->label() : guid;
    call_.progress(strf("Stopping opensm on {}", name));
    TRY(clear(Instance(call_.root, guid)));
    note_change("Stopped", "stop", "opensm on " + name);
    return {};
}

void Control::note_change(std::string_view done, std::string_view planned, std::string_view what) {
    outcome_.changed = true;
    outcome_.actions.push_back(outcome_.dry_run ? strf("Would {} {}.", planned, what)
                                                : strf("{} {}.", done, what));
}

api::SmReply Control::reply(const std::vector<host::Port>& ports) {
    fabrics_.clear();
    auto seen = describe(ports, call_);
    outcome_.ports = std::move(seen.ports);
    outcome_.enabled = seen.enabled;
    add_all_new(outcome_.findings, seen.findings);
    return outcome_;
}

Result<api::SmReply> start(const api::SmStartRequest& request, const Call& call) {
    return TRY(Control::begin(call, request.dry_run))
        .start(request, Occasion::command, Consent::none);
}

Result<api::SmReply> stop(const api::SmStopRequest& request, const Call& call) {
    return TRY(Control::begin(call, request.dry_run)).stop(request);
}

Result<api::SmReply> restart(const api::SmStartRequest& request, const Call& call) {
    return TRY(Control::begin(call, request.dry_run)).restart(request);
}

Result<api::SmReply> sweep(const api::SmChangeRequest& request, const Call& call) {
    return TRY(Control::begin(call, request.dry_run)).sweep(request.ports);
}

}  // namespace rdmactl::sm
