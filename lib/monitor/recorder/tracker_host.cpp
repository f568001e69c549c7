// What a look at the whole host shows: devices that come and go, rates and addresses.

#include "health/rules.hpp"
#include "monitor/recorder/tracker.hpp"

namespace rdmactl::monitor {
namespace {

std::string identity_of(const health::Facts& facts, const host::Port& port) {
    const auto& device = facts.hardware->device(port.device);
    return strf("{} {} {} {}", device.driver, device.software ? port.netdev : device.pci,
                device.node_guid, port.port);
}

// IPv6 changes its addresses by itself, so they count as one.
Strings lasting_addresses(const host::PortInterface& interface) {
    Strings found;
    for (const auto& address : interface.addresses)
        add_new(found, mentions(address, ":") ? "its IPv6 address" : "the address " + address);
    return found;
}

}  // namespace

void Tracker::see_arrival(const health::Facts& facts, const host::Port& seen, Moment now) {
    const auto identity = identity_of(facts, seen);
    const auto former = std::ranges::find_if(
        state_.ports, [&identity](const auto& entry) { return entry.second.identity == identity; });
    std::string what = "appeared";
    if (former != state_.ports.end() && former->first != seen.label()) {
        what = "is the new name of " + former->first;
        state_.timeline.end_others(former->first + " ", now.unix_s, [](auto&) { return false; });
        state_.ports.erase(former);
    }
    auto& port = state_.ports[seen.label()];
    const bool has_returned = state_.timeline.lasts(port.subject(Code::no_device));
    state_.timeline.end_others(seen.label() + " ", now.unix_s, [](auto&) { return false; });
    const auto past = std::move(port.history);
    port = {.history = {.device = seen.device,
                        .port = seen.port,
                        .active = seen.is_active(),
                        .has_worked = past.has_worked,
                        .drops = past.drops},
            .identity = identity,
            .netdev = seen.netdev,
            .pci = facts.hardware->device(seen.device).pci,
            .is_present = true,
            .is_overdue = !seen.is_active() && !seen.is_silent() &&
                          health::present_worked_ports(facts).contains(seen.label())};
    if (state_.has_looked && !has_returned) add_instant(port, Code::device_added, what, now);
}

void Tracker::see_departure(TrackedPort& port, const health::Facts& facts, Moment now) {
    const bool is_left_out = std::ranges::count(facts.hardware->device(port.history.device).ports,
                                                port.history.port, &host::Port::port) > 0;
    state_.timeline.end_others(port.label() + " ", now.unix_s, [](auto&) { return false; });
    if (!is_left_out && port.pci.empty()) add_instant(port, Code::no_device, "was removed", now);
    port.changed_s = 0;
    if (!is_left_out && !port.pci.empty()) {
        set(port, Code::no_device, {}, "vanished", now);
        port.changed_s = now.uptime_s;
    }
    port.is_present = port.is_overdue = false;
    port.history.dropped = port.history.dropped || port.history.active;
    port.history.active = false;
    port.episodes.clear();
}

void Tracker::see_interfaces(TrackedPort& port, const host::PortInterfaces& interfaces,
                             Moment now) {
    auto& timeline = state_.timeline;
    auto before = std::exchange(port.addresses, {});
    for (const auto& one : interfaces) {
        const auto& has = port.addresses[one.name] = lasting_addresses(one);
        const auto& had = before[one.name];
        auto lost = had;
        std::erase_if(lost, [&has](const std::string& address) { return contains(has, address); });
        // A standby has no addresses until it takes over.
        if (!lost.empty() && !one.is_member)
            set(port, Code::no_address, one.name, strf("lost {} on {}", join(lost), one.name), now);
        // With others left, the loss is all there is to tell.
        if (!has.empty()) set(port, Code::no_address, one.name, std::nullopt, now);

        if (one.pkey && one.carrier) add_new(port.carriers, one.name);
        const bool is_down = !one.carrier && !has.empty() && contains(port.carriers, one.name);
        set(port, Code::ipoib_down, one.name,
            is_down ? std::optional(strf("lost the carrier of {}", one.name)) : std::nullopt, now);
    }
    for (const auto& [name, had] : before) {
        if (port.addresses.contains(name)) continue;
        if (!had.empty()) add_instant(port, Code::no_address, "lost its interface " + name, now);
        for (const auto code : {Code::no_address, Code::ipoib_down})
            timeline.end(port.subject(code, name), now.unix_s);
        std::erase(port.carriers, name);
    }
}

void Tracker::see_port(const health::Facts& facts, const host::Port& seen, double best_gbps,
                       Moment now) {
    auto& port = state_.ports.at(seen.label());
    if (seen.silence != host::Silence::blocked)
        set(port, Code::firmware_stuck, {},
            seen.is_silent() ? std::optional("had firmware that did not answer") : std::nullopt,
            now);
    if (seen.is_silent() || port.changed_s > now.uptime_s) return;
    if (!seen.netdev.empty()) port.netdev = seen.netdev;
    port.confirms_drops = seen.link_layer == host::LinkLayer::ethernet && !port.pci.empty();
    see_link(seen.label(), seen.is_active(), std::nullopt, now);
    const auto fault = health::port_fault(facts, seen);
    if (!fault) port.history.has_worked = true;
    if (!seen.is_active()) {
        if (fault->code == Code::port_down)
            state_.timeline.reword(port.subject(Code::port_down), fault->message);
        return;
    }
    set(port, Code::link_degraded, "rate",
        seen.rate_gbps > 0 && seen.rate_gbps < best_gbps
            ? std::optional(strf("ran at {} Gb/s in place of {}", seen.rate_gbps, best_gbps))
            : std::nullopt,
        now);
    if (seen.interfaces && (port.up_s == 0 || now.uptime_s - port.up_s >= settling_s))
        see_interfaces(port, *seen.interfaces, now);
}

void Tracker::see_host(const health::Facts& facts, Moment now) {
    auto seen = facts.ports();
    // A host may have hundreds, which containers take and give back all day.
    std::erase_if(seen, [&facts](const host::Port& port) {
        return facts.hardware->device(port.device).virtual_function;
    });
    const auto is_seen = [&](const TrackedPort& known) {
        return std::ranges::any_of(seen, [&](const host::Port& port) {
            return identity_of(facts, port) == known.identity;
        });
    };
    for (auto& [label, port] : state_.ports)
        if (port.is_present && !is_seen(port)) see_departure(port, facts, now);

    auto worked = health::present_worked_ports(facts);
    for (const auto& port : seen) {
        if (const auto known = state_.ports.find(port.label());
            known == state_.ports.end() || !known->second.is_present ||
            known->second.identity != identity_of(facts, port))
            see_arrival(facts, port, now);
        state_.ports.at(port.label()).is_expected = worked.contains(port.label());
        see_port(facts, port, worked[port.label()].rate_gbps, now);
    }

    // A port that is gone is kept only while it is missed.
    auto vanished = health::vanished_ports(facts);
    // Another adapter may have its name by now.
    for (auto& was : vanished)
        if (!facts.hardware->device(was.device).name.empty() && !was.pci.empty())
            was.device = was.pci;
    std::erase_if(state_.ports, [&](const auto& entry) {
        if (entry.second.is_present || now.uptime_s - entry.second.changed_s < leaving_s ||
            std::ranges::count(vanished, entry.first, &health::WorkedPort::label) > 0)
            return false;
        state_.timeline.end(entry.second.subject(Code::no_device), now.unix_s);
        return true;
    });
    for (const auto& was : vanished)
        state_.ports.try_emplace(was.label(),
                                 TrackedPort{.history = {was.device, was.port, false, true},
                                             .netdev = was.netdev,
                                             .pci = was.pci,
                                             .is_overdue = true});
    state_.has_looked = true;
}

}  // namespace rdmactl::monitor
