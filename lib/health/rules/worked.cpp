// What the host's past expects of its ports. rules/ports.cpp and links.cpp judge those that are
// still there.

#include "health/profile.hpp"
#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

bool is_in_baseline(const Facts& facts, const WorkedPort& was) {
    return facts.baseline &&
           std::ranges::any_of(facts.baseline->profile.adapters, [&was](const auto& adapter) {
               return adapter.guid == was.node_guid &&
                      std::ranges::any_of(adapter.ports, [&was](const api::PortProfile& port) {
                          return port.port == was.port && port.works;
                      });
           });
}

Findings vanished_adapters(const Facts& facts) {
    // Other rules say why a host has no device at all.
    if (facts.hardware->devices.empty() || (facts.service && facts.service->held_down) ||
        (facts.access && facts.access->sysfs_hides_devices))
        return {};
    Findings findings;
    for (const auto& was : vanished_ports(facts)) {
        if (is_without_device(facts, was.pci) || is_in_baseline(facts, was)) continue;
        auto& finding = findings.emplace_back(
            error_finding(Code::no_device,
                          strf("{}{} has worked on this host, and is gone", was.label(),
                               was.pci.empty() ? "" : strf(" ({})", was.pci)),
                          "Look for the reason in `journalctl -k`."));
        add_acceptance(finding, was.pci.empty() ? was.label() : was.pci, ExpectedBy::past_alone);
        // Another adapter may have its name by now.
        if (facts.hardware->device(was.device).name.empty()) finding.port = was.label();
    }
    return findings;
}

}  // namespace

bool is_missed(const Facts& facts, const host::Port& port, const WorkedPort& was,
               const Finding& fault) {
    // A container that has taken the interface does with it whatever it likes.
    const auto interface = facts.hardware->interfaces.find(port.netdev);
    if (port.link_layer == host::LinkLayer::ethernet &&
        interface == facts.hardware->interfaces.end())
        return false;
    if (fault.code != Code::no_address && fault.code != Code::netdev_enslaved) return true;
    // A lease may run out on every host at once, and a bond's address is on its active member
    // alone.
    return was.had_static_address && interface->second.master.empty();
}

void add_acceptance(Finding& fault, const std::string& name, ExpectedBy expected_by) {
    const auto how =
        strf("put {} in IGNORE_PORTS{}", name,
             expected_by == ExpectedBy::past_alone ? ", or run `rdmactl baseline save` or `forget`"
                                                   : "");
    // A fix is a command, and must stay one.
    if (fault.remedy.fix)
        fault.message += "; to accept that, " + how;
    else
        fault.remedy.text +=
            strf("{} To accept the change, {}.", fault.remedy.text.ends_with('.') ? "" : ".", how);
}

Rules worked_rules() {
    return {{has<&Facts::hardware>, vanished_adapters}};
}

}  // namespace rdmactl::health
