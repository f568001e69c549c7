#include "monitor/recorder/tracker.hpp"

#include <cmath>

#include "health/rules.hpp"
#include "views/usage/rates.hpp"

namespace rdmactl::monitor {
namespace {

// Counters that have stood still for this long have stopped rising.
constexpr double episode_gap_s = 14;
// A job may die of a drop before we have seen it.
constexpr double notice_s = 2;
// A port whose counters have not been read for this long had no recorder.
constexpr double unwatched_s = 60;
constexpr const char* physical_drops = "netdev_link_down_events_phy";
constexpr std::string_view monitor_prefix = "monitor ";

struct Rise {
    Code code;
    const char* what;
};

std::optional<Rise> meaning_of(std::string_view counter) {
    constexpr Rise loss{Code::packet_loss, "lost packets"};
    constexpr Rise congestion{Code::congestion, "met congestion"};
    if (const auto kind = host::kind_of(counter)) {
        using enum host::CounterKind;
        switch (*kind) {
        case link_drop: return std::nullopt;
        case link_error:
        case member_drop:
        case transport_error: return Rise{Code::link_degraded, "counted errors"};
        case gap_seen:
        case gap_reported: return loss;
        case discard: return congestion;
        case pause_storm: return Rise{Code::pause_storm, "sent a pause storm"};
        case pcie_error: return Rise{Code::pcie_errors, "counted PCIe errors"};
        }
    }
    const auto total = usage::total_for(counter);
    if (total == &usage::PortRates::pauses)
        return Rise{Code::pauses, "was paused, or paused others"};
    if (total == &usage::PortRates::congestion_marks) return congestion;
    if (total == &usage::PortRates::retransmissions || counter == "netdev_rx_discards_phy")
        return loss;
    return std::nullopt;
}

std::string pkeys_text(const std::vector<uint16_t>& these, const std::vector<uint16_t>& but) {
    Strings texts;
    for (const auto pkey : these)
        if ((pkey & host::partition_bits) != 0 && !contains(but, pkey))
            texts.push_back(strf("{:#06x}", pkey));
    return join(texts);
}

}  // namespace

bool is_recorded_counter(std::string_view name) {
    // A storm is known under its own name.
    return name == physical_drops || (meaning_of(name).has_value() && !mentions(name, "storm"));
}

StoredEvent Tracker::event_of(const TrackedPort& port, Code code, const std::string& what,
                              double since_s) const {
    StoredEvent event{.code = code,
                      .port = port.label(),
                      .netdev = port.netdev,
                      .message = strf("{} {}", port.label(), what)};
    add_users(event, around_.users(port.label(), since_s - notice_s));
    return event;
}

void Tracker::add_instant(const TrackedPort& port, Code code, const std::string& what, Moment now) {
    auto event = event_of(port, code, what, now.uptime_s);
    event.ended = now.unix_s;
    state_.timeline.begin(port.subject(code, "once"), std::move(event), now);
}

// The event lasts for as long as there is a `what`.
void Tracker::set(const TrackedPort& port, Code code, std::string_view part,
                  const std::optional<std::string>& what, Moment now) {
    const auto subject = port.subject(code, part);
    if (!what)
        state_.timeline.end(subject, now.unix_s);
    else if (!state_.timeline.lasts(subject))
        state_.timeline.begin(subject, event_of(port, code, *what, now.uptime_s), now);
}

void Tracker::count_drops(TrackedPort& port, uint64_t count, Moment since, Moment now) {
    port.history.drops += count;
    port.last_drop = now.unix_s;
    // Those of a long time without a recorder may have been far apart.
    if (!port.is_expected || now.uptime_s - since.uptime_s > health::trouble_window_s ||
        around_.is_in_transit())
        return;
    if (port.confirms_drops)
        port.unconfirmed_drops += count;
    else
        count_towards_a_flap(port, count, now);
}

// mlx5 also takes the carrier away to change the MTU or its rings, and counts the real drops apart.
void Tracker::confirm_drops(TrackedPort& port, Moment now) {
    auto count = std::exchange(port.unconfirmed_drops, 0);
    if (port.counters.contains(physical_drops)) count = std::min(count, port.physical_drops);
    port.physical_drops -= count;
    if (count > 0) count_towards_a_flap(port, count, now);
}

void Tracker::count_towards_a_flap(TrackedPort& port, uint64_t count, Moment now) {
    auto& recent = port.history.recent_drops;
    recent.add(count, now);
    drops_[port.label()] += count;
    if (!port.history.is_flapping()) return;
    auto event = event_of(port, Code::link_flapping, "kept losing its link", now.uptime_s);
    event.began = now.unix_s - std::lround(now.uptime_s - recent.rises.front().uptime_s);
    const auto subject = port.subject(Code::link_flapping);
    state_.timeline.begin(subject, event, now);
    state_.timeline.add_users(subject, event.users);
}

void Tracker::add_missed_drops(TrackedPort& port, uint64_t count, Moment since, Moment now) {
    auto event = event_of(port, Code::port_down, "lost its link for a moment", since.uptime_s);
    event.began = since.unix_s;
    event.ended = now.unix_s;
    event.count = count;
    state_.timeline.begin(port.subject(Code::port_down), std::move(event), now);
    count_drops(port, count, since, now);
}

void Tracker::see_link(const std::string& label, bool up, std::optional<uint64_t> lost_carriers,
                       Moment now) {
    auto& port = state_.ports.at(label);
    auto& history = port.history;
    const bool drops = history.active && !up;
    if (drops) ++port.uncounted_drops;
    if (lost_carriers) {
        const auto known = port.lost_carriers.value_or(*lost_carriers) + port.uncounted_drops;
        const bool was_watched =
            now.uptime_s - port.sampled.uptime_s < unwatched_s || port.counters.empty();
        if (*lost_carriers > known && (history.active || history.dropped))
            add_missed_drops(port, *lost_carriers - known, was_watched ? now : port.sampled, now);
        port.lost_carriers = lost_carriers;
        port.uncounted_drops = 0;
    }
    if (history.active == up) return;
    set(port, Code::port_down, {}, up ? std::nullopt : std::optional("lost its link"), now);
    if (drops) count_drops(port, 1, now, now);
    if (up) port.up_s = now.uptime_s;
    history.active = up;
    history.dropped = !up;
    port.has_bounced = true;
    port.changed_s = now.uptime_s;
    port.is_overdue = false;
}

void Tracker::see_counters(const std::string& label, const host::Counters& counters, Moment quiet,
                           Moment now) {
    auto& port = state_.ports.at(label);
    const auto rises = host::counter_rises(port.counters, counters);
    const auto before = std::exchange(port.sampled, now);
    for (const auto& [name, value] : counters) port.counters[name] = value;
    port.history.counts_fec = port.counters.contains(host::uncorrectable_blocks);

    // A link may count several drops while it trains, so this is only for those that we missed.
    const bool has_bounced = std::exchange(port.has_bounced, false);
    if (const auto missed = host::total_of(rises, host::CounterKind::link_drop);
        missed > 0 && !port.lost_carriers && !has_bounced && port.history.active)
        add_missed_drops(port, missed, before, now);

    // The counter may be ahead of the news of the carrier, but not for long.
    if (port.unconfirmed_drops == 0 && now.uptime_s - port.physical_drop_s > notice_s)
        port.physical_drops = 0;
    if (rises.contains(physical_drops)) {
        port.physical_drops += rises.at(physical_drops);
        port.physical_drop_s = now.uptime_s;
    }
    if (port.history.active &&
        counters.contains(physical_drops) == port.counters.contains(physical_drops))
        confirm_drops(port, now);

    std::map<std::string, Rise> risen;
    for (const auto& [name, rise] : rises) {
        if (host::has_threshold(name, host::Per::quarter_hour))
            port.history.recent_errors[name].add(rise, now);
        const auto meaning = meaning_of(name);
        if (!meaning) continue;
        const auto subject = port.subject(meaning->code, "counters");
        risen.emplace(subject, *meaning);
        port.episodes[subject].rises[name] += rise;
        port.episodes[subject].last = now;
    }
    for (const auto& [subject, meaning] : risen) {
        // Only traffic is lost, paused or marked.
        const bool needs_traffic =
            contains(std::array{Code::packet_loss, Code::pauses, Code::congestion}, meaning.code);
        const auto since = needs_traffic && quiet.uptime_s > before.uptime_s ? quiet : before;
        const auto what =
            strf("{}: {}", meaning.what, host::describe_rises(port.episodes[subject].rises));
        auto event = event_of(port, meaning.code, what, since.uptime_s + notice_s);
        event.began = now.unix_s - std::lround(now.uptime_s - since.uptime_s);
        state_.timeline.begin(subject, event, now);
        state_.timeline.reword(subject, event.message);
        state_.timeline.add_users(subject, event.users);
    }
    std::erase_if(port.episodes, [&](const auto& entry) {
        const auto& last = entry.second.last;
        if (now.uptime_s - last.uptime_s < episode_gap_s) return false;
        state_.timeline.end(entry.first, last.unix_s);
        return true;
    });
}

void Tracker::see_membership(const std::string& label, const Membership& membership, Moment now) {
    auto& port = state_.ports.at(label);
    const auto before = std::exchange(port.membership, membership);
    if (!before) return;
    if (before->sm_lid != membership.sm_lid)
        add_instant(port, Code::master_changed,
                    strf("has a new master subnet manager, at LID {} in place of {}",
                         membership.sm_lid, before->sm_lid),
                    now);
    if (before->lid != membership.lid)
        add_instant(port, Code::lid_changed,
                    strf("has LID {} in place of {}", membership.lid, before->lid), now);
    Strings changes;
    if (const auto lost = pkeys_text(before->pkeys, membership.pkeys); !lost.empty())
        changes.push_back("lost the P_Key " + lost);
    if (const auto gained = pkeys_text(membership.pkeys, before->pkeys); !gained.empty())
        changes.push_back("gained the P_Key " + gained);
    if (!changes.empty()) add_instant(port, Code::pkeys_changed, join(changes, ", and "), now);
}

void Tracker::see_kernel_event(const host::AdapterEvent& event, int64_t when, Moment now) {
    const auto port = std::ranges::find_if(
        state_.ports, [&event](const auto& entry) { return entry.second.pci == event.pci; });
    const auto* const what = health::describe(event.kind);
    // The other drivers also serve adapters that have no RDMA.
    if (port == state_.ports.end() && !event.line.starts_with("mlx")) return;
    auto stored = port == state_.ports.end()
                      ? StoredEvent{.code = Code::adapter_fault,
                                    .message = strf("the adapter {} {}", event.pci, what)}
                      : event_of(port->second, Code::adapter_fault, what,
                                 now.uptime_s - static_cast<double>(now.unix_s - when));
    stored.began = when;
    stored.ended = when;
    stored.confidential = event.line;
    state_.timeline.begin(strf("kernel {} {}", event.pci, name_of(event.kind)), std::move(stored),
                          now);
}

void Tracker::take_note(const health::Note& note, Moment now) {
    auto& timeline = state_.timeline;
    if (note.event)
        timeline.begin(
            strf("note {}", note.event->message.substr(0, note.event->message.find(' '))),
            *note.event, now);
    if (note.forgets_trouble)
        for (auto& [label, port] : state_.ports) {
            port.history.recent_drops = {};
            port.history.recent_errors.clear();
            port.counters.clear();  // with the errors that have not been read yet
            port.unconfirmed_drops = 0;
        }
    if (!note.monitors_troubles || !state_.began) return;
    timeline.end_others(monitor_prefix, now.unix_s, [&note](const std::string& subject) {
        return note.monitors_troubles->contains(subject.substr(monitor_prefix.size()));
    });
    for (const auto& [name, event] : *note.monitors_troubles) {
        const auto subject = std::string(monitor_prefix) + name;
        if (timeline.lasts(subject)) continue;
        timeline.begin(subject, event, now);
        if (state_.ports.contains(event.port))
            timeline.add_users(subject, around_.users(event.port, now.uptime_s));
    }
}

void Tracker::advance(Moment now) {
    state_.timeline.expire(now);
    for (auto& [label, port] : state_.ports) {
        port.history.expire(now);
        if (!port.history.is_flapping())
            state_.timeline.end(port.subject(Code::link_flapping), port.last_drop);
        // It may be training, unless it was already down when we last saw it.
        if (!port.is_overdue || (now.uptime_s - state_.began->uptime_s < health::training_s &&
                                 !contains(state_.were_down, label)))
            continue;
        auto event = port.is_present
                         ? event_of(port, Code::port_down, "did not come up", now.uptime_s)
                         : event_of(port, Code::no_device, "is missing", now.uptime_s);
        event.began = state_.began->unix_s;
        const auto subject = port.subject(event.code);
        state_.timeline.begin(subject, std::move(event), now);
        port.is_overdue = false;
    }
}

}  // namespace rdmactl::monitor
