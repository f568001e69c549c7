#include "cluster/mesh/rail_log.hpp"

#include <algorithm>

#include "base/account.hpp"
#include "health/observe.hpp"
#include "health/profile.hpp"
#include "health/sources.hpp"
#include "health/verdict.hpp"

namespace rdmactl::mesh {
namespace {

constexpr size_t misses_kept = 8;

void add_measurement(RailHistory& rail, const Measurement& measured) {
    auto& record = rail.record;
    ++record.probes;
    record.worst_rtt_us = std::max(record.worst_rtt_us.value_or(0), measured.rtt_us);
    record.worst_bandwidth_gbps =
        std::min(record.worst_bandwidth_gbps.value_or(measured.gbps), measured.gbps);
    rail.sum_rtt_us += measured.rtt_us;
    rail.sum_gbps += measured.gbps;
    record.mean_bandwidth_gbps = rail.sum_gbps / static_cast<double>(record.probes);

    if (rail.recent.size() == probes_to_confirm) rail.recent.pop_front();
    rail.recent.push_back(measured);
    if (rail.recent.size() < probes_to_confirm) return;
    if (rail.slowest.empty() || best_rtt_us(rail.recent) > best_rtt_us(rail.slowest))
        rail.slowest = rail.recent;
    if (rail.narrowest.empty() || best_gbps(rail.recent) < best_gbps(rail.narrowest))
        rail.narrowest = rail.recent;
}

// Whether a finding says that a port which should carry traffic is missing, slow or of no use.
bool is_about_a_lost_rail(const health::Facts& facts, const Finding& finding,
                          const std::string& device) {
    if (finding.code == Code::no_device) return finding.is_error() && device.empty();
    return std::ranges::any_of(facts.ports(), [&](const host::Port& port) {
        if (port.label() != finding.port || !(device.empty() || port.is_named(device)))
            return false;
        const auto fault = health::port_fault(facts, port);
        if (!fault) return finding.code == Code::link_degraded && finding.is_error();
        // A port with a link and no address may be for Ethernet alone, unless it is expected.
        return fault->code == finding.code && (finding.is_error() || !port.is_active());
    });
}

health::Facts observe_rails(const Root& root, const health::Sources& more) {
    // Only root may read the baseline, and only the daemon can look for drivers.
    auto known = root.is_live() ? health::ask_daemon(Deadline(5s)).value_or(health::Facts{})
                                : health::Facts{};
    health::Facts facts{.deviceless = std::move(known.deviceless),
                        .neighbours = std::move(known.neighbours)};
    health::Sources sources{health::config_source(), health::hardware_source(),
                            health::service_source()};
    append(sources, more);
    if (root.exists(health::baseline_file)) {
        if (!is_host_root()) facts.baseline = std::move(known.baseline);
        if (!facts.baseline) sources.push_back(health::baseline_source());
    }
    health::gather_here(facts, sources, {.root = root});
    return facts;
}

void add_labels(api::HostRecord& record, health::Facts facts, const Root& root) {
    health::gather_here(facts, health::cable_sources(facts), {.root = root});
    for (const auto& port : facts.ports()) {
        auto& rail = *std::ranges::find(record.rails, port.label(), &api::RailRecord::port);
        if (const auto& device = facts.hardware->device(port.device); !device.software)
            rail.adapter =
                host::parse_vpd(port.is_silent() ? "" : host::read_vpd(root, device).value_or(""));
        rail.cables = facts.cables[rail.port];
        rail.neighbours = facts.neighbours_of(port);
    }
}

}  // namespace

ThresholdMiss Measurement::low_bandwidth(const std::string& expected) const {
    const auto message = strf("the bandwidth was {:.3g} Gb/s, and {} Gb/s", gbps, expected);
    return {from, to, {Code::link_degraded, Severity::error, Where::path, message}};
}

ThresholdMiss Measurement::high_latency(const std::string& expected) const {
    const auto message = strf("a round trip took {:.1f} µs, and {} µs", rtt_us, expected);
    return {from, to, {Code::high_latency, Severity::error, Where::path, message}};
}

double best_rtt_us(const std::deque<Measurement>& run) {
    return std::ranges::min_element(run, {}, &Measurement::rtt_us)->rtt_us;
}

double best_gbps(const std::deque<Measurement>& run) {
    return std::ranges::max_element(run, {}, &Measurement::gbps)->gbps;
}

Findings lost_rails(const Root& root) {
    const auto facts = observe_rails(root, {});
    auto findings = facts.hardware ? health::evaluate(facts) : Findings{};
    std::erase_if(findings, [&facts](const Finding& one) {
        return !one.is_error() || !is_about_a_lost_rail(facts, one, {});
    });
    return findings;
}

Result<api::HostRecord> inspect_host(const Root& root, const std::string& only_device,
                                     bool with_labels) {
    auto facts = observe_rails(root, {health::all_counters_source()});
    if (!facts.hardware) return fail(Code::unknown, "the devices could not be read");

    const auto platform = host::read_platform(root, {});
    api::HostRecord record{"", platform.rdmactl, platform.kernel, platform.distribution};
    const auto assessment = health::assess(facts);
    // Of the settings, only those that say which ports should work matter here.
    const auto unrelated = health::doubtful_keys(facts, Check::ports).empty()
                               ? assessment.of(Check::rdma_conf)
                               : Findings{};
    for (auto finding : assessment.findings) {
        const bool is_unread = finding.code == Code::unknown && !contains(unrelated, finding);
        if (!is_unread && !is_about_a_lost_rail(facts, finding, only_device)) continue;
        finding.severity = Severity::error;
        record.findings.push_back(std::move(finding));
    }
    for (const auto& device : facts.hardware->devices)
        for (const auto& port : device.ports)
            if (port.role == host::PortRole::fabric)
                record.rails.push_back(
                    {.port = port.label(),
                     .ok = port.is_active(),
                     .guid = port.guid,
                     .model = device.board_id.empty() ? device.driver : device.board_id,
                     .firmware = device.firmware,
                     .line_gbps =
                         health::expected_rate(facts.settings(), port).value_or(port.rate_gbps),
                     .counters = facts.counters[port.label()],
                     .transport = port.transport});
    if (with_labels) add_labels(record, std::move(facts), root);
    return record;
}

void RailLog::add_inspection(HostId host, const std::optional<api::HostRecord>& inspection) {
    if (!inspection && !hosts.contains(host)) missed_at_first_.insert(host);
    if (!inspection) return void(uninspected.insert(host));
    if (!missed_at_first_.contains(host)) uninspected.erase(host);
    auto& described = hosts.try_emplace(host, *inspection).first->second;
    described.rails.clear();
    for (const auto& finding : inspection->findings)
        if (std::ranges::none_of(described.findings, [&finding](const Finding& known) {
                return known.code == finding.code && known.port == finding.port;
            }))
            described.findings.push_back(finding);
    for (auto known = rails.lower_bound({host}); known != rails.end() && known->first.host == host;
         ++known)
        if (known->second.counters &&
            std::ranges::count(inspection->rails, known->first.port, &api::RailRecord::port) == 0)
            known->second.has_left = true;
    for (const auto& seen : inspection->rails) {
        const bool is_dead = std::ranges::count(described.findings, seen.port, &Finding::port) > 0;
        if (!seen.ok && !is_dead && !rails.contains({host, seen.port})) {
            spare_ports.insert({host, seen.port});
            continue;
        }
        spare_ports.erase({host, seen.port});
        auto& rail = rails[{host, seen.port}];
        auto& record = rail.record;
        if (!rail.counters) {
            std::tie(record.guid, record.model, record.firmware, record.line_gbps) =
                std::tie(seen.guid, seen.model, seen.firmware, seen.line_gbps);
            std::tie(record.transport, record.adapter, record.cables, record.neighbours) =
                std::tie(seen.transport, seen.adapter, seen.cables, seen.neighbours);
            auto& highest = line_rates_[{seen.port, seen.model}];
            highest = std::max(highest, seen.line_gbps);
            if (!host::full_counters(seen.counters).empty())
                full_counters.insert({host, seen.port});
        }
        for (const auto& [name, rise] :
             host::counter_rises(rail.counters.value_or(seen.counters), seen.counters)) {
            record.counters[name] += rise;
            // The device and its interface may each count the same drop.
            if (const auto kind = host::kind_of(name);
                kind == host::CounterKind::link_drop || kind == host::CounterKind::member_drop)
                record.link_drops = std::max(record.link_drops, record.counters[name]);
        }
        rail.counters = seen.counters;
    }
}

double RailLog::line_rate(const HostPort& end) {
    return line_rates_[{end.port, rails[end].record.model}];
}

std::optional<ThresholdMiss> RailLog::missed_floor(const Measurement& measured) {
    const auto line = std::min(line_rate(measured.from), line_rate(measured.to));
    const auto floor = thresholds.min_bandwidth_gbps.value_or(
        thresholds.min_bandwidth_percent.value_or(0) / 100 * line);
    if (measured.gbps < floor) return measured.low_bandwidth(strf("the floor is {:.3g}", floor));
    if (thresholds.max_rtt_us && measured.rtt_us > *thresholds.max_rtt_us)
        return measured.high_latency(strf("the limit is {:g}", *thresholds.max_rtt_us));
    return std::nullopt;
}

void RailLog::add_miss(const ThresholdMiss& miss) {
    for (const auto& [end, other] : {std::tie(miss.from, miss.to), std::tie(miss.to, miss.from)}) {
        auto& rail = rails[end];
        ++rail.miss_count;
        if (rail.misses.size() < misses_kept) rail.misses.emplace(other, miss);
    }
}

void RailLog::add_probe(HostPair pair, const ProbeSummary& outcome) {
    for (const auto& [ports, rtt_us, gbps] : outcome.rails) {
        const Measurement measured{{pair.from, ports.from}, {pair.to, ports.to}, rtt_us, gbps};
        const auto missed = missed_floor(measured);
        if (missed) add_miss(*missed);
        for (const auto* end : {&measured.from, &measured.to}) {
            add_measurement(rails[*end], measured);
            rails[*end].below_floor += missed ? 1 : 0;
        }
    }
    // A responder that serves somebody else's probes has no fault.
    if (outcome.ok || !outcome.finding || outcome.finding->code == Code::responder_busy) return;
    for (const auto& ports : outcome.weak.empty() ? std::vector<PortPair>(1) : outcome.weak)
        add_miss({{pair.from, ports.from}, {pair.to, ports.to}, *outcome.finding, true});
}

}  // namespace rdmactl::mesh
