// Adapters that have lost their RDMA device, and those whose firmware does not answer.

#include "health/rules.hpp"
#include "host/firmware.hpp"

namespace rdmactl::health {
namespace {

using host::DriverState;

// Each of the fixes resets the function, and with it any Ethernet link that it has.
std::pair<std::string, Remedy> cause_and_remedy(const host::DevicelessFunction& function) {
    const auto& [address, driver, state, auxiliary_device] = function;
    const auto fix = [](const std::string& command) {
        return persistent_fix(command, Jobs::disturbed);
    };
    const auto handle = shell_quote("pci/" + address);
    switch (state) {
    case DriverState::given_up:
        return {strf("{} has given it up after a fatal error of its firmware, and devlink's "
                     "reporter fw_fatal is in the state error",
                     driver),
                fix(strf("devlink health recover {} reporter fw_fatal", handle))};
    case DriverState::unbound:
        return {strf("{} is loaded, and has not taken it", driver),
                fix(strf("echo {} >/sys/bus/pci/drivers_probe", shell_quote(address)))};
    case DriverState::rdma_unbound:
        return {
            strf("the RDMA driver is loaded, and has not taken {}", auxiliary_device),
            fix(strf("echo {} >/sys/bus/auxiliary/drivers_probe", shell_quote(auxiliary_device)))};
    case DriverState::busy:
        return {strf("{} is still probing or resetting it", driver),
                strf("Follow it with `journalctl -kf -g {}`. If it does not end, reboot.",
                     shell_quote(address))};
    case DriverState::unknown: break;
    }
    return {strf("{} has taken it, and has made nothing of it", driver),
            strf("Look for the reason in `journalctl -k -g {}`, and try `devlink dev reload {}`.",
                 shell_quote(address), handle)};
}

std::string last_logged_fault(const Facts& facts, const std::string& address) {
    std::string line;
    for (const auto& event : facts.adapter_events.value_or(std::vector<host::AdapterEvent>{}))
        if (event.pci == address)
            line = event.kind == host::AdapterTrouble::recovered ? "" : event.line;
    return line;
}

Findings deviceless_functions(const Facts& facts) {
    Findings findings;
    for (const auto& function : facts.deviceless) {
        if (!is_without_device(facts, function.address)) continue;
        auto [cause, remedy] = cause_and_remedy(function);
        if (const auto line = last_logged_fault(facts, function.address);
            !line.empty() && function.state != DriverState::given_up)
            cause += "; the kernel logged: " + line;
        findings.push_back(error_finding(
            Code::no_device, strf("the adapter {} has no RDMA device: {}", function.address, cause),
            std::move(remedy)));
    }
    return findings;
}

// A brief silence proves nothing, and assess() reports it as unread.
Findings stuck_firmware(const Facts& facts) {
    Findings findings;
    for (const auto& ports : grouped(facts.ports(), [](auto& port) { return port.device; }))
        if (ports[0].silence == host::Silence::lasting)
            findings.push_back(why_silent(facts, ports[0]));
    return findings;
}

}  // namespace

bool is_without_device(const Facts& facts, const std::string& address) {
    return std::ranges::count(facts.deviceless, address, &host::DevicelessFunction::address) > 0 &&
           std::ranges::count(facts.hardware->devices, address, &host::Device::pci) == 0 &&
           !contains(facts.settings().list(config::Key::ignore_ports), address) &&
           !(facts.service && facts.service->held_down);
}

Finding why_silent(const Facts& facts, const host::Port& port) {
    auto named = port;
    named.device += strf(" ({})", facts.hardware->device(port.device).pci);
    return about(port.label(), to_finding(host::silence_error(named)));
}

Rules device_rules() {
    return {
        {has<&Facts::hardware>, deviceless_functions},
        {has<&Facts::hardware>, stuck_firmware},
    };
}

}  // namespace rdmactl::health
