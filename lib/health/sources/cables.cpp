// What the drivers of Ethernet adapters, and lldpd, know of their cables.

#include "health/sources.hpp"

namespace rdmactl::health {
namespace {

struct CabledInterface {
    std::string port;
    std::string netdev;
    bool has_link = false;
};

// Of the ports that are switched on. A virtual function's cable is its host's.
std::vector<CabledInterface> cabled_interfaces(const Facts& facts) {
    std::vector<CabledInterface> found;
    if (facts.has_silent_port()) return found;
    for (const auto& port : facts.ports()) {
        const auto& device = facts.hardware->device(port.device);
        const auto& interface = facts.hardware->interface(port.netdev);
        if (port.link_layer != host::LinkLayer::ethernet || device.software ||
            device.virtual_function || port.netdev.empty() || interface.switched_off)
            continue;
        for (const auto& [member, has_link] : interface.members)
            found.push_back({port.label(), member, has_link});
        if (interface.members.empty())
            found.push_back({port.label(), port.netdev, port.is_active()});
    }
    return found;
}

Facts read_down_reasons(const Facts& known, const Call& /*call*/) {
    Facts facts;
    for (const auto& [port, netdev, has_link] : cabled_interfaces(known))
        if (!has_link) facts.down_reasons[netdev] = host::ask_why_down(netdev);
    return facts;
}

Facts read_cables(const Facts& known, const Call& /*call*/) {
    using enum host::LinkDownReason;
    Facts facts;
    for (const auto& [port, netdev, has_link] : cabled_interfaces(known)) {
        const auto reason = known.down_reasons.find(netdev);
        if (!has_link && (reason == known.down_reasons.end() || reason->second == unknown ||
                          reason->second == no_cable))
            continue;
        // Many ports have no module, and many drivers cannot read one.
        if (auto cable = host::read_cable(netdev))
            facts.cables[port].push_back(std::move(*cable));
        else if (cable.error().number == EPERM)
            facts.cables_are_hidden = true;
    }
    return facts;
}

// A neighbour only adds names. No verdict rests on it, so a failing lldpd leaves none in doubt.
Facts ask_lldpd(const Facts& known, const Call& call) {
    const Facts heard{.hardware = known.hardware,
                      .neighbours = host::read_neighbours(call.deadline.half().within(2s))
                                        .value_or(host::LldpNeighbours{})};
    Facts facts;
    for (const auto& port : known.ports()) add_all_new(facts.neighbours, heard.neighbours_of(port));
    return facts;
}

}  // namespace

Sources neighbour_sources(const Facts& known, const Root& root) {
    if (!host::has_lldpd(root) ||
        std::ranges::count(known.ports(), host::LinkLayer::ethernet, &host::Port::link_layer) == 0)
        return {};
    return {{"lldpd's neighbours", Check::cables, ask_lldpd}};
}

Sources down_reason_sources(const Facts& known) {
    if (std::ranges::all_of(cabled_interfaces(known), &CabledInterface::has_link)) return {};
    return {{"why a link is down", Check::ports, read_down_reasons, 4s}};
}

Sources cable_sources(const Facts& known) {
    if (cabled_interfaces(known).empty()) return {};
    return {{"the cables' modules", Check::cables, read_cables}};
}

}  // namespace rdmactl::health
