#include "sm/admission.hpp"

#include "host/systemd.hpp"
#include "sm/rules.hpp"

namespace rdmactl::sm {
namespace {

// The running unit that is most likely to be behind a subnet manager on this port.
std::optional<std::string> foreign_unit(const host::Port& port, Deadline deadline) {
    auto systemd = host::Systemd::connect(deadline);
    if (!systemd) return std::nullopt;
    std::optional<std::string> found;
    for (const auto& unit :
         systemd->units({"opensm*.service", "ufm*.service"}).value_or(std::vector<host::Unit>{})) {
        // Debian's opensm.service only starts an opensm@GUID.service for each port.
        if (!unit.running() || (found && unit.sub_state != "running")) continue;
        const auto at = unit.name.find('@');
        if (at == std::string::npos)
            found = unit.name;
        else if (port.is_named(unit.name.substr(at + 1, unit.name.rfind('.') - at - 1)))
            return unit.name;
    }
    return found;
}

}  // namespace

Result<> check_link(const mad::LocalPort& local, const host::Port& port) {
    if (local.has_link) return {};
    return fail(Code::port_down,
                strf("{} has no link, so there is no subnet to manage", port.label()),
                "Check the cable and the switch, or choose another port with --port.");
}

Result<> check_port_free(mad::Fabric& fabric, const host::Port& port, Deadline deadline) {
    if (!TRY(fabric.local_port()).has_manager) return {};
    // One that does not answer is either hung, or has just died and is about to let go.
    if (!fabric.local_manager() && !TRY(fabric.local_port()).has_manager) return {};

    const auto unit = foreign_unit(port, deadline);
    if (!unit)
        return fail(
            Code::sm_conflict,
            strf("a subnet manager that rdmactl did not start already runs on {}", port.label()),
            "Stop it first. To find its process: fuser -v /dev/infiniband/issm*");
    return fail(Code::sm_conflict,
                strf("{} already runs a subnet manager on {}", *unit, port.label()),
                persistent_fix(
                    strf("systemctl disable --now {}{}",
                         unit->starts_with("opensm@") ? "opensm.service " : "", shell_quote(*unit)),
                    Jobs::disturbed));
}

Result<> check_election(mad::Fabric& fabric, const api::Manager& ours, bool force) {
    // Any other master would have put its own LID there. This keeps a restart quick.
    const auto port = TRY(fabric.local_port());
    if (port.active && port.last_swept_from_here()) return {};
    if (const auto master = fabric.master()) {
        TRY(check_key(ours, *master));
        return force ? Result<>{} : check_tie(ours, *master);
    }

    // A master may not have reached a port that has only just come up.
    const auto map = fabric.discover(discovery_limit);
    for (const auto& peer : map.peers) TRY(check_key(ours, peer.manager));
    if (force) return {};
    if (const auto* master = map.master()) return check_tie(ours, *master);
    if (map.complete) return {};
    return fail(Code::timeout, "the search of the fabric for a master did not finish",
                strf("To start without knowing: rdmactl sm start --port {} --priority {} --force",
                     ours.guid, ours.priority));
}

Result<> check_new_key(mad::Fabric& fabric, const api::Manager& ours) {
    const auto map = fabric.discover(discovery_limit);
    for (const auto& peer : map.peers) TRY(check_key(ours, peer.manager));
    if (map.complete) return {};
    return fail(Code::timeout,
                "the search of the fabric for managers with the old SM_Key did not finish");
}

}  // namespace rdmactl::sm
