// The adapters' firmware, what their drivers have logged, and rails that share a subnet.

#include "base/nodeset.hpp"
#include "base/times.hpp"
#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

using host::AdapterTrouble;

struct Meaning {
    const char* what;
    const char* remedy;
    bool is_transient;  // no longer reported after a day
};
constexpr Meaning meanings[] = {
    {"had a firmware fault", "Reboot. If it comes again, update the firmware or replace the card.",
     false},
    {"recovered from a firmware fault",
     "If it comes again, update the firmware or replace the card.", true},
    {"lacked power", "Use a slot that gives more power, or connect the card's power cable.", false},
    {"was too hot", "Check the fans and the airflow.", true},
    {"had a fault in its cable or module", "Reseat or replace the cable or the module.", true},
    {"could not be probed", "Look for the reason in `journalctl -k`.", true}};

// The name of the RDMA adapter at a PCI address. Empty if RDMA has no use for that function.
std::string adapter_at(const Facts& facts, const std::string& address) {
    for (const auto& device : facts.hardware->devices)
        if (device.pci == address ||
            (facts.pci && facts.pci->adapters.contains(device.name) &&
             facts.pci->adapters.at(device.name).function().address == address))
            return facts.leaves_out(device.name) ? "" : device.name;
    const bool is_wanted =
        is_without_device(facts, address) ||
        (facts.modules && std::ranges::count(*facts.modules, address, &ModuleFacts::adapter) > 0);
    return is_wanted ? "the adapter " + address : "";
}

Remedy route_the_rails(const Facts& facts, const std::vector<RailFacts>& rails) {
    const auto& settings = facts.settings();
    const auto uplink = std::ranges::find(rails, true, &RailFacts::has_default_route);
    if (uplink != rails.end() || !settings.text(config::Key::roce_ports).empty())
        return strf(
            "Set RAIL_ROUTING=yes, name each of these interfaces in ROCE_PORTS, and run `rdmactl "
            "reload`.{}",
            uplink != rails.end()
                ? strf(" {} has the default route, and is otherwise left alone.", uplink->netdev)
                : "");
    if (!rails[0].vrf.empty())
        return "RAIL_ROUTING leaves a VRF alone, so set arp_ignore=1 on these interfaces.";
    if (settings.is_yes(config::Key::rail_routing))
        return "RAIL_ROUTING is set, so look in `ip rule` for a rule that comes before those at "
               "32765.";
    // Somebody has decided against it.
    if (settings.is_no(config::Key::rail_routing))
        return "Set RAIL_ROUTING=yes, and run `rdmactl reload`.";
    return fix_by_keys({"RAIL_ROUTING=yes"}, effect_of_reload(facts));
}

// Only adapters of one model are compared, because each model has its own firmware.
Findings mixed_firmware(const Facts& facts) {
    auto devices = facts.hardware->devices;
    std::erase_if(devices, [&facts](const host::Device& device) {
        return device.board_id.empty() || device.firmware.empty() || device.virtual_function ||
               facts.leaves_out(device.name);
    });
    Findings findings;
    for (const auto& boards : grouped(devices, [](auto& device) { return device.board_id; })) {
        Strings versions;
        for (const auto& alike : grouped(boards, [](auto& device) { return device.firmware; })) {
            Strings names;
            names.reserve(alike.size());
            for (const auto& device : alike) names.push_back(device.name);
            versions.push_back(strf("{} on {}", alike[0].firmware, fold_nodeset(names)));
        }
        if (versions.size() > 1)
            findings.push_back(
                warning_finding(Code::firmware_mixed,
                                strf("adapters of the model {} run different firmware: {}",
                                     boards[0].board_id, join(versions, "; ")),
                                "Give them the same firmware, and reset them or reboot."));
    }
    return findings;
}

Findings arp_flux(const Facts& facts) {
    Findings findings;
    if (is_unmet(facts, config::Key::rail_routing)) return findings;
    for (auto rails :
         grouped(*facts.rails, [](auto& rail) { return std::pair(rail.subnet, rail.vrf); })) {
        Strings netdevs;
        Strings answering;
        Strings faults;
        for (auto& rail : rails) {
            // The routes of a VRF are its own, and a subnet may hold no other address to ask about.
            if (!rail.vrf.empty() || rail.leaves_by.empty() || rail.leaves_by == "lo")
                rail.leaves_by = rail.netdev;
            if (!contains(netdevs, rail.netdev)) netdevs.push_back(rail.netdev);
            if (rail.answers_for_others) answering.push_back(rail.netdev);
            if (rail.leaves_by != rail.netdev)
                faults.push_back(strf("packets from {} on {} leave by {}", rail.address,
                                      rail.netdev, rail.leaves_by));
        }
        if (!answering.empty())
            faults.insert(faults.begin(), strf("{} can answer ARP for another rail's address",
                                               fold_nodeset(answering)));
        if (!faults.empty())
            findings.push_back(warning_finding(
                Code::arp_flux,
                strf("{} share the subnet {}, so traffic may take the wrong adapter: {}",
                     fold_nodeset(netdevs), rails[0].subnet, join(faults, "; ")),
                route_the_rails(facts, rails)));
    }
    return findings;
}

}  // namespace

const char* describe(host::AdapterTrouble trouble) {
    return row_of(meanings, trouble).what;
}

Findings logged_faults(const Facts& facts) {
    Findings findings;
    const auto& events = *facts.adapter_events;
    for (auto event = events.begin(); event != events.end(); ++event) {
        const auto& meaning = row_of(meanings, event->kind);
        const auto adapter = adapter_at(facts, event->pci);
        const bool is_over =
            event->kind == AdapterTrouble::probe
                ? !is_without_device(facts, event->pci)
                : event->kind == AdapterTrouble::firmware &&
                      std::any_of(event, events.end(), [&event](const host::AdapterEvent& later) {
                          return later.pci == event->pci && later.kind == AdapterTrouble::recovered;
                      });
        if (adapter.empty() || is_over || (meaning.is_transient && event->age_s > 86400)) continue;
        findings.push_back(warning_finding(Code::adapter_fault,
                                           strf("{} {} {} ago: {}", adapter, meaning.what,
                                                format_duration(event->age_s), event->line),
                                           meaning.remedy));
    }
    return findings;
}

Rules adapter_rules() {
    return {
        // Only in the views that audit the set-up, which are those that read PCIe.
        {has<&Facts::hardware, &Facts::pci>, mixed_firmware},
        {has<&Facts::hardware, &Facts::adapter_events>, logged_faults},
        {has<&Facts::rails>, arp_flux},
    };
}

}  // namespace rdmactl::health
