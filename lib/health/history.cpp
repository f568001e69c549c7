#include "health/history.hpp"

#include <algorithm>
#include <ctime>
#include <set>

#include "base/nodeset.hpp"
#include "health/latest.hpp"

namespace rdmactl::monitor {
namespace {

constexpr size_t max_history_size = size_t{64} << 20;
constexpr size_t window_minutes = trouble_window_s / 60;

struct ErrorCounter {
    std::string_view name;
    uint64_t too_many;  // within the window
};

// Left out: discards and waits, which mean congestion, and acknowledgement timeouts, which every
// probe of a dead peer raises.
constexpr ErrorCounter error_counters[] = {
    {"symbol_error", 10},
    {"port_rcv_errors", 10},
    {"link_error_recovery", 2},
    {"local_link_integrity_errors", 1},
    {"excessive_buffer_overrun_errors", 1},
    {"rx_icrc_encapsulated", 10},
    {"packet_seq_err", 100},
    {"out_of_sequence", 100},
    {"rcvd_seq_err", 10},
    {"out_of_seq_request", 10},
};

// These catch a link that went down and came back between two looks.
constexpr const char* carrier_counter = "carrier_down_count";
constexpr const char* drop_counters[] = {"link_downed", carrier_counter};

// A counter that went down was reset, and counts from zero again.
uint64_t take_rise(PortHistory& port, const PortSample& sample, const std::string& name) {
    const auto now = sample.counters.find(name);
    if (now == sample.counters.end()) return 0;
    auto& last = port.counters.try_emplace(name, now->second).first->second;
    const uint64_t before = std::exchange(last, now->second);
    return now->second >= before ? now->second - before : now->second;
}

// Returns how many drops are new.
uint64_t update(PortHistory& port, const PortSample& sample, Moment now) {
    uint64_t counted = 0;
    for (const char* name : drop_counters)
        counted = std::max(counted, take_rise(port, sample, name));
    const uint64_t drops = std::max<uint64_t>(counted, port.active && !sample.active ? 1 : 0);
    port.drops += drops;
    port.recent_drops.add(drops, now);
    port.dropped = !sample.active && (port.active || port.dropped);
    port.active = sample.active;

    for (const auto& counter : error_counters) {
        const std::string name(counter.name);
        auto& recent = port.recent_errors[name];
        recent.add(take_rise(port, sample, name), now);
        if (recent.rises.empty()) port.recent_errors.erase(name);
    }
    return drops;
}

Strings rising_errors(const PortHistory& port) {
    Strings rising;
    for (const auto& counter : error_counters) {
        const auto recent = port.recent_errors.find(std::string(counter.name));
        if (recent != port.recent_errors.end() && recent->second.total() >= counter.too_many)
            rising.push_back(strf("{} +{}", counter.name, recent->second.total()));
    }
    return rising;
}

void report_port(const std::string& label, const Findings& before, const PortHistory& port,
                 uint64_t drops, Changes& changes) {
    const auto after = port.findings();
    const size_t known = changes.size();
    for (const auto& finding : after)
        if (!has_code(before, finding.code))
            changes.push_back({"", label, finding.message, finding});
    for (const auto& finding : before) {
        if (has_code(after, finding.code)) continue;
        const auto* const news = finding.code == Code::port_down       ? "is active again"
                                 : finding.code == Code::link_flapping ? "has stopped flapping"
                                                                       : "counts no more errors";
        changes.push_back({"", label, strf("{} {}", label, news)});
    }
    if (changes.size() == known && drops > 0 && port.active && !port.health().flapping) {
        const auto message = strf("{} lost its link and regained it", label);
        changes.push_back({"", label, message, warning_finding(Code::port_down, message)});
    }
}

void add_path(PeerHistory& peer, const api::Path& path) {
    auto known = std::ranges::find_if(peer.paths, [&path](const PathHistory& other) {
        return other.device == path.local.device && other.port == path.local.port;
    });
    if (known == peer.paths.end())
        known = peer.paths.insert(known, {path.local.device, path.local.port, true});
    known->ok = known->ok && path.ok;
    if (path.iterations == 0) return;
    known->rtt_us = std::max(known->rtt_us.value_or(0), path.rtt_us.p50);
    peer.latest.rtt_us = std::max(peer.latest.rtt_us.value_or(0), path.rtt_us.p50);
}

void add_round_trips(RttHistogram& histogram, const api::Path& path) {
    histogram.device = path.local.device;
    histogram.port = path.local.port;
    histogram.counts.resize(std::size(rtt_bounds_s) + 1);
    for (const auto& bucket : path.histogram) {
        const double middle_s = (bucket.from_us + bucket.to_us) / 2e6;
        histogram.counts[std::ranges::lower_bound(rtt_bounds_s, middle_s) - rtt_bounds_s] +=
            bucket.count;
        histogram.sum_s += middle_s * static_cast<double>(bucket.count);
    }
}

// One warning for each cause, however many peers share it.
Findings peer_findings(const std::vector<api::PeerHealth>& peers) {
    std::map<Code, std::pair<Finding, Strings>> by_cause;
    for (const auto& peer : peers) {
        if (peer.ok) continue;
        const auto cause = cause_of(peer);
        // Whoever asks names these causes afresh, and the failing probes are their consequence.
        if (cause.where == Where::local &&
            (cause.code == Code::port_down || cause.code == Code::no_device ||
             cause.code == Code::module_not_loaded))
            continue;
        by_cause.try_emplace(cause.code, cause, Strings{})
            .first->second.second.push_back(peer.host);
    }
    Findings findings;
    for (auto& [code, group] : by_cause) {
        auto& [finding, hosts] = group;
        finding.severity = Severity::warning;
        finding.message =
            strf("the monitor's probe of {} fails: {}", fold_nodeset(hosts), finding.message);
        if (finding.remedy.empty()) finding.remedy = "rdmactl doctor " + shell_quote(hosts[0]);
        findings.push_back(finding);
    }
    return findings;
}

}  // namespace

Finding cause_of(const api::PeerHealth& peer) {
    for (const auto& finding : peer.findings)
        if (finding.severity == Severity::error) return finding;
    return error_finding(Code::unknown, "the probe failed");
}

Moment Moment::now() {
    timespec uptime{};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return {std::time(nullptr),
            static_cast<double>(uptime.tv_sec) + static_cast<double>(uptime.tv_nsec) / 1e9};
}

void Recent::add(uint64_t amount, Moment now) {
    std::erase_if(
        rises, [now](const Rise& rise) { return now.uptime_s - rise.uptime_s > trouble_window_s; });
    if (amount == 0) return;
    if (rises.empty() || now.uptime_s - rises.back().uptime_s >= 60)
        rises.push_back({now.uptime_s});
    rises.back().amount += amount;
}

uint64_t Recent::total() const {
    uint64_t sum = 0;
    for (const auto& rise : rises) sum += rise.amount;
    return sum;
}

api::PortHealth PortHistory::health() const {
    return {device, port, drops, recent_drops.total() >= drops_that_flap,
            !rising_errors(*this).empty()};
}

Findings PortHistory::findings() const {
    const auto label = strf("{}/{}", device, port);
    const auto remedy = strf("Check the cable, transceiver and switch port of {}.", label);
    Findings found;
    if (dropped) found.push_back(error_finding(Code::port_down, label + " went down", remedy));
    if (health().flapping)
        found.push_back(error_finding(Code::link_flapping,
                                      strf("{} lost its link {} times within {} minutes", label,
                                           recent_drops.total(), window_minutes),
                                      remedy));
    if (const auto rising = rising_errors(*this); !rising.empty())
        found.push_back(warning_finding(Code::link_degraded,
                                        strf("errors are rising on {}: {} within {} minutes", label,
                                             join(rising), window_minutes),
                                        remedy));
    return found;
}

Changes History::observe_ports(const std::vector<PortSample>& samples, Moment now) {
    std::map<std::string, PortSample> present;
    for (const auto& sample : samples) {
        const auto label = strf("{}/{}", sample.device, sample.port);
        present[label] = sample;
        ports.try_emplace(label, PortHistory{sample.device, sample.port}).first->second.seen_s =
            now.uptime_s;
    }
    // A port that has vanished counts as down for a while, and is then forgotten.
    std::erase_if(ports, [now](const auto& entry) {
        return now.uptime_s - entry.second.seen_s > trouble_window_s;
    });
    Changes changes;
    for (auto& [label, port] : ports) {
        const auto before = port.findings();
        const auto drops = update(port, present[label], now);
        report_port(label, before, port, drops, changes);
    }
    return changes;
}

Changes History::observe_probe(const api::ProbeReply& reply, Moment now) {
    Changes changes;
    for (const auto& verdict : reply.hosts) {
        auto& peer = peers[verdict.host];
        peer.tried_s = now.uptime_s;
        // A responder that is busy says nothing about the fabric.
        if (!verdict.ok && has_code(verdict.findings, Code::responder_busy)) continue;

        const auto before = std::exchange(
            peer.latest, {verdict.host, verdict.ok, now.unix_s, now.unix_s, {}, verdict.findings});
        ++peer.probes;
        if (!verdict.ok) ++peer.failures;
        peer.paths.clear();
        for (const auto& path : reply.paths) {
            if (path.host != verdict.host || path.local.device.empty()) continue;
            add_path(peer, path);
            add_round_trips(round_trips[strf("{}/{}", path.local.device, path.local.port)], path);
        }

        const bool was_failing = before.checked_at != 0 && !before.ok;
        const auto cause = cause_of(peer.latest);
        if (verdict.ok && was_failing)
            changes.push_back({verdict.host, "", strf("peer {} is healthy again", verdict.host)});
        else if (!verdict.ok && (!was_failing || cause_of(before).code != cause.code))
            changes.push_back(
                {verdict.host, "", strf("peer {} fails: {}", verdict.host, cause.message), cause});
        else if (before.checked_at != 0)
            peer.latest.since = before.since;
    }
    return changes;
}

Strings History::due_peers(const Strings& hosts, double before_s) {
    const std::set<std::string> wanted(hosts.begin(), hosts.end());
    std::erase_if(peers, [&wanted](const auto& entry) { return !wanted.contains(entry.first); });
    Strings order;
    for (const auto& host : hosts)
        if (peers[host].tried_s <= std::max(before_s, 0.0)) order.push_back(host);
    std::ranges::stable_sort(order, {}, [this](const auto& host) { return peers[host].tried_s; });
    return order;
}

api::Health History::health(Moment now) const {
    api::Health health{checked.unix_s, interval_s};
    for (const auto& [host, peer] : peers)
        if (peer.latest.checked_at != 0) health.peers.push_back(peer.latest);
    std::ranges::sort(health.peers, natural_less, &api::PeerHealth::host);
    for (const auto& [label, port] : ports) {
        health.ports.push_back(port.health());
        // Whoever asks can see the port's state afresh.
        for (const auto& finding : port.findings())
            if (finding.code != Code::port_down) health.findings.push_back(finding);
    }
    for (const auto& finding : peer_findings(health.peers)) health.findings.push_back(finding);
    if (trouble) health.findings.push_back(*trouble);
    if (const double age = now.uptime_s - checked.uptime_s; age > 3 * interval_s + 300)
        health.findings.push_back(warning_finding(Code::timeout,
                                                  strf("the monitor has not run for {:.0f} s", age),
                                                  "journalctl -u rdmactld -n 20"));
    return health;
}

bool is_error_counter(std::string_view name) {
    return std::ranges::any_of(error_counters, [name](auto one) { return one.name == name; });
}

std::vector<PortSample> sample_ports(const Root& root) {
    std::vector<PortSample> samples;
    for (const auto& port : host::read_ports(root)) {
        PortSample sample{port.device, port.port, port.state == host::PortState::active,
                          host::read_counters(root, port)};
        // RoCE adapters leave link_downed at zero. An IPoIB interface has a carrier of its own.
        if (port.link_layer == host::LinkLayer::ethernet && !port.netdev.empty()) {
            const auto text =
                root.attribute(strf("/sys/class/net/{}/{}", port.netdev, carrier_counter));
            if (const auto count = parse_int<uint64_t>(text))
                sample.counters[carrier_counter] = *count;
        }
        samples.push_back(std::move(sample));
    }
    return samples;
}

std::optional<History> load_history(const Root& root) {
    const auto text = root.read(history_file, max_history_size);
    if (!text) return std::nullopt;
    auto history = from_json<History>(*text);
    if (!history) return std::nullopt;
    return *std::move(history);
}

Result<> save_history(const Root& root, const History& history) {
    return root.replace(history_file, to_json(history));
}

std::optional<api::Health> latest_health(const Root& root) {
    const auto history = load_history(root);
    if (!history || !history->started) return std::nullopt;
    return history->health(Moment::now());
}

std::string health_summary(const api::Health& health) {
    const auto when =
        strf("checked {} s ago", std::max<int64_t>(0, Moment::now().unix_s - health.checked_at));
    if (health.peers.empty()) return strf("{}, {}", count_of(health.ports.size(), "port"), when);
    return strf("{} of {} healthy, {}",
                std::ranges::count(health.peers, true, &api::PeerHealth::ok),
                count_of(health.peers.size(), "peer"), when);
}

}  // namespace rdmactl::monitor
