#include "views/metrics/metrics.hpp"

#include <algorithm>
#include <cmath>

#include "base/build.hpp"
#include "health/observe.hpp"
#include "health/privacy.hpp"
#include "health/rules.hpp"
#include "memlock/memlock.hpp"
#include "views/status/status.hpp"
#include "views/usage/rates.hpp"

namespace rdmactl::metrics {
namespace {

using namespace health;

constexpr double bytes_per_gigabit = 1e9 / 8;

using Labels = std::vector<std::pair<std::string_view, std::string>>;

Labels operator+(Labels labels, const Labels& more) {
    labels.insert(labels.end(), more.begin(), more.end());
    return labels;
}

// The same two as node_exporter's node_infiniband_* series, so that the two can be joined.
template <class Port>
Labels labels_of(const Port& port) {
    return {{"device", port.device}, {"port", std::to_string(port.port)}};
}

// The format wants each metric's samples together, in whatever order they are found.
class Exposition {
  public:
    void gauge(std::string_view name, std::string_view help, double value,
               const Labels& labels = {}) {
        family(name, "gauge", help) += sample(name, labels, value);
    }

    void flag(std::string_view name, std::string_view help, bool value, const Labels& labels = {}) {
        gauge(name, help, value ? 1 : 0, labels);
    }

    // One series for each enumerator, of which the current one is 1.
    template <class State>
    void state(std::string_view name, std::string_view help, State current,
               const Labels& labels = {}) {
        for (auto names = enum_names(current); !names.empty();) {
            const auto one = pop_name(names);
            flag(name, help, one == name_of(current), labels + Labels{{"state", std::string(one)}});
        }
    }

    void counter(std::string_view name, std::string_view help, uint64_t value,
                 const Labels& labels) {
        family(name, "counter", help) += sample(name, labels, static_cast<double>(value));
    }

    void histogram(std::string_view name, std::string_view help, const RttHistogram& histogram) {
        auto& text = family(name, "histogram", help);
        const auto labels = labels_of(histogram);
        double count = 0;
        for (size_t i = 0; i < histogram.counts.size(); ++i) {
            count += static_cast<double>(histogram.counts[i]);
            const double bound = i < std::size(rtt_bounds_s) ? rtt_bounds_s[i] : INFINITY;
            text += sample(strf("{}_bucket", name), labels + Labels{{"le", number(bound)}}, count);
        }
        text += sample(strf("{}_sum", name), labels, histogram.sum_s);
        text += sample(strf("{}_count", name), labels, count);
    }

    std::string text() const {
        std::string all;
        for (const auto& [name, text] : families_) all += text;
        return all;
    }

  private:
    std::string& family(std::string_view name, std::string_view type, std::string_view help) {
        auto& text = families_[name];
        if (text.empty())
            text = strf("# HELP rdmactl_{0} {1}\n# TYPE rdmactl_{0} {2}\n", name, help, type);
        return text;
    }

    static std::string number(double value) {
        return std::isinf(value) ? "+Inf" : strf("{:.15g}", value);
    }

    // printable() leaves neither a line break nor invalid UTF-8, either of which spoils the file.
    static std::string sample(std::string_view name, const Labels& labels, double value) {
        Strings pairs;
        for (const auto& [label, text] : labels) {
            std::string quoted;
            for (const char c : printable(text))
                quoted += c == '\\' || c == '"' ? std::string{'\\', c} : std::string{c};
            pairs.push_back(strf("{}=\"{}\"", label, quoted));
        }
        return strf("rdmactl_{}{} {}\n", name, pairs.empty() ? "" : "{" + join(pairs, ",") + "}",
                    number(value));
    }

    std::map<std::string_view, std::string> families_;
};

void add_stack(Exposition& out, const api::StatusReply& stack, Moment now) {
    out.gauge("build_info", "The version of rdmactl.", 1, {{"version", std::string(version())}});
    out.gauge("updated_timestamp_seconds", "When these metrics were taken.",
              static_cast<double>(now.unix_s));
    out.state("stack_state", "The state of the RDMA stack.", stack.state);
    out.state("stack_verdict", "Whether the stack is proved healthy or unhealthy.", stack.verdict);
    out.flag("stack_enabled", "Whether the stack starts at boot.", stack.enabled);
    for (const auto& module : stack.modules)
        out.flag("module_loaded", "Whether a module of the stack is loaded.", module.loaded,
                 {{"module", module.name}});
    std::map<std::pair<Code, Severity>, int> counts;
    for (const auto& finding : stack.findings) ++counts[{finding.code, finding.severity}];
    for (const auto& [kind, count] : counts)
        out.gauge("stack_findings", "Findings about modules, devices, ports and rdma.conf.", count,
                  {{"code", std::string(name_of(kind.first))},
                   {"severity", std::string(name_of(kind.second))}});
}

void add_ports(Exposition& out, const Facts& facts) {
    for (const auto& port : facts.ports()) {
        const auto labels = labels_of(port);
        out.gauge("port_info", "What identifies a port.", 1,
                  labels + Labels{{"guid", port.guid},
                                  {"link_layer", std::string(name_of(port.link_layer))},
                                  {"netdev", port.netdev}});
        out.flag("port_active", "Whether the port is active.", port.is_active(), labels);
        out.gauge("port_rate_bytes_per_second", "The rate of the link.",
                  port.rate_gbps * bytes_per_gigabit, labels);
        if (!facts.counters.contains(port.label())) continue;
        for (const auto& [name, value] : facts.counters.at(port.label()))
            out.counter("port_errors_total", "An error counter of the port.", value,
                        labels + Labels{{"counter", name}});
    }
}

struct Tally {
    usage::Total total;
    std::string_view name;
    std::string_view help;
};

// Each counter keeps its driver's name as a label, since they differ in what exactly they count.
constexpr Tally tallies[] = {{&usage::PortRates::pauses, "port_pauses_total",
                              "Pause frames, or InfiniBand's ticks of waiting."},
                             {&usage::PortRates::congestion_marks, "port_congestion_marks_total",
                              "ECN marks and congestion notifications."},
                             {&usage::PortRates::retransmissions, "port_retransmissions_total",
                              "Timeouts and gaps after which the port sent again."}};

bool is_traffic_counter(std::string_view name) {
    const auto total = usage::total_for(name);
    // A storm is among the errors, and an adapter's RDMA traffic passes by its interface's bytes.
    return total == nullptr ? usage::is_shown(name) && !name.starts_with(host::netdev_prefix)
                            : total != &usage::PortRates::errors && !mentions(name, "storm");
}

Facts read_traffic(const Facts& known, const Call& call) {
    Facts facts;
    for (auto port : known.ports()) {
        // No source may use ethtool then, and it is asked only about an active port.
        if (known.has_silent_port()) port.state = host::PortState::unknown;
        auto& counters = facts.traffic[port.label()] =
            host::read_chosen_counters(call.root, port, is_traffic_counter);
        if (!known.hardware->device(port.device).software) continue;
        for (const std::string name : {"tx_bytes", "rx_bytes"})
            if (const auto value = parse_int<uint64_t>(call.root.attribute(
                    strf("/sys/class/net/{}/statistics/{}", port.netdev, name))))
                counters[std::string(host::netdev_prefix) + name] = *value;
    }
    return facts;
}

void add_traffic(Exposition& out, const host::Counters& counters, const Labels& labels) {
    // Counted from zero over one second, the rates are the totals.
    auto zeros = counters;
    for (auto& [name, value] : zeros) value = 0;
    usage::PortRates totals;
    usage::advance(totals, zeros, counters, 1);
    const auto add = [&](std::string_view name, std::string_view help, std::optional<double> value,
                         std::optional<double> of_interface = {}) {
        if (value || of_interface)
            out.counter(name, help, static_cast<uint64_t>(value ? *value : *of_interface), labels);
    };
    add("port_sent_bytes_total", "Bytes that the port has sent.", totals.tx_bytes_per_second,
        totals.netdev_tx_bytes_per_second);
    add("port_received_bytes_total", "Bytes that the port has received.",
        totals.rx_bytes_per_second, totals.netdev_rx_bytes_per_second);
    add("port_sent_packets_total", "Packets that the port has sent.", totals.tx_packets_per_second);
    add("port_received_packets_total", "Packets that the port has received.",
        totals.rx_packets_per_second);
    for (const auto& [name, value] : counters)
        for (const auto& tally : tallies)
            if (usage::total_for(name) == tally.total)
                out.counter(tally.name, tally.help, value, labels + Labels{{"counter", name}});
}

void add_expected_rates(Exposition& out, const Facts& facts) {
    for (const auto& port : facts.ports())
        if (const auto gbps = health::expected_rate(facts.settings(), port))
            out.gauge("port_expected_rate_bytes_per_second", "EXPECT_RATE for this port.",
                      *gbps * bytes_per_gigabit, labels_of(port));
    const auto rates = facts.settings().list(config::Key::expect_rate);
    if (const auto gbps = parse_decimal(rates.empty() ? "" : rates[0]))
        out.gauge("expected_rate_bytes_per_second", "EXPECT_RATE.", *gbps * bytes_per_gigabit);
}

void add_subnets(Exposition& out, const api::StatusReply& stack) {
    for (const auto& subnet : stack.sm) {
        const size_t slash = subnet.name.rfind('/');
        const Labels labels{{"device", subnet.name.substr(0, slash)},
                            {"port", subnet.name.substr(slash + 1)}};
        out.state("sm_state", "The state of this host's opensm.", subnet.state, labels);
        // Where the question could not be put there is no series, rather than a false alarm.
        if (subnet.master_guid || subnet.was_asked())
            out.flag("sm_master_present", "Whether a master subnet manager answers.",
                     subnet.master_guid.has_value(), labels);
    }
}

void add_memlock(Exposition& out, const MemlockFacts& memlock, bool shows_need) {
    const auto bytes = [](int64_t size) {
        return size == unlimited ? INFINITY : static_cast<double>(size);
    };
    const auto limit = [&](const std::string& launcher, std::optional<int64_t> soft) {
        if (soft)
            out.gauge("memlock_limit_bytes",
                      "The soft memlock limit that logins or a launcher's jobs get.", bytes(*soft),
                      {{"launcher", launcher}});
    };
    if (shows_need) out.gauge("memlock_need_bytes", "MEMLOCK_NEED.", bytes(memlock.need_bytes));
    out.flag("memlock_ok", "Whether no memlock limit is low enough to be an error.",
             !has_error(judge_memlock(memlock, Grading::lenient)));
    limit("login", memlock.login.soft_bytes);
    for (const auto& service : memlock.services)
        if (service.role == api::ServiceRole::launcher)
            limit(service.unit,
                  service.live_soft_bytes ? service.live_soft_bytes : service.soft_bytes);
}

void add_peer(Exposition& out, const std::string& host, const PeerHistory& peer) {
    const Labels labels{{"peer", host}};
    out.counter("probes_total", "Probes of the peer.", peer.probes, labels);
    out.counter("probe_failures_total", "Probes of the peer that failed.", peer.failures, labels);
    if (peer.latest.checked_at == 0) return;
    out.flag("probe_success", "Whether the last probe of the peer passed.", peer.latest.ok, labels);
    out.gauge("probe_timestamp_seconds", "When the peer was last probed.",
              static_cast<double>(peer.latest.checked_at), labels);
    if (!peer.latest.ok) {
        const auto cause = cause_of(peer.latest);
        out.gauge("probe_failure_info", "Why the last probe of the peer failed.", 1,
                  labels + Labels{{"code", std::string(name_of(cause.code))},
                                  {"where", std::string(name_of(cause.where))}});
    }
    for (const auto& path : peer.paths) {
        out.flag("probe_path_success", "Whether the last probe passed from this port.", path.ok,
                 labels + labels_of(path));
        if (path.rtt_us)
            out.gauge("probe_path_round_trip_seconds", "The median round trip of the last probe.",
                      *path.rtt_us / 1e6, labels + labels_of(path));
    }
}

void add_fabric(Exposition& out, const api::FabricReply& scan) {
    out.flag("fabric_ok", "Whether the last scan of the fabric found no error.", scan.ok);
    out.gauge("fabric_timestamp_seconds", "When the fabric was last scanned.",
              static_cast<double>(scan.scanned_at));
    out.gauge("fabric_switches", "The switches that it found.",
              static_cast<double>(scan.counts.switches));
    out.gauge("fabric_adapters", "The adapters that it found.",
              static_cast<double>(scan.counts.adapters));
    out.gauge("fabric_links", "The links that it found.", static_cast<double>(scan.counts.links));
    std::map<Labels, double> series;
    for (const auto& finding : scan.findings) {
        const auto end = finding.ends.empty() ? api::LinkEnd{} : finding.ends[0];
        ++series[{{"code", std::string(name_of(finding.code))},
                  {"severity", std::string(name_of(finding.severity))},
                  {"guid", end.guid},
                  {"name", end.name},
                  {"port", end.port ? std::to_string(*end.port) : ""}}];
    }
    for (const auto& [labels, count] : series)
        out.gauge("fabric_findings", "What it found wrong, by the first node and port named.",
                  count, labels);
}

void add_recording(Exposition& out, const Facts& facts) {
    const auto worked = facts.hardware ? present_worked_ports(facts) : ByPort<WorkedPort>{};
    for (const auto& [label, port] : facts.recording->ports) {
        const auto labels = labels_of(port);
        out.counter("port_drops_total", "How often the port has lost its link.", port.drops,
                    labels);
        out.flag("port_dropped", "Whether the port has been active, and is not now.",
                 port.dropped || (!port.active && worked.contains(label)), labels);
        out.flag("port_flapping", "Whether the port keeps losing its link.", port.is_flapping(),
                 labels);
        out.flag("port_errors_rising", "Whether the port's error counters are rising.",
                 !port.excessive_errors().empty(), labels);
    }
}

void add_history(Exposition& out, const History& history) {
    if (history.interval_s > 0)
        out.gauge("monitor_interval_seconds", "MONITOR_INTERVAL.", history.interval_s);
    if (history.fabric) add_fabric(out, *history.fabric);
    for (const auto& [host, peer] : history.peers) add_peer(out, host, peer);
    for (const auto& [label, histogram] : history.round_trips)
        out.histogram("probe_round_trip_seconds", "Every round trip of every probe.", histogram);
}

}  // namespace

std::string metrics_text(const Facts& facts, const config::Config& visible) {
    // Memlock has series of its own, and does not make the stack degraded.
    auto of_stack = facts;
    of_stack.memlock.reset();
    auto stack = status::describe(of_stack);
    const auto shows = [&](config::Key key) {
        return facts.settings().is_certain(key) && !facts.settings().is_private(key, visible);
    };
    if (!shows(config::Key::extra_modules))
        std::erase_if(stack.modules, [&facts](const auto& module) {
            return contains(facts.settings().list(config::Key::extra_modules), module.name);
        });
    Exposition out;
    add_stack(out, stack, facts.now.value_or(Moment{}));
    add_ports(out, facts);
    for (const auto& port : facts.ports())
        if (facts.traffic.contains(port.label()))
            add_traffic(out, facts.traffic.at(port.label()), labels_of(port));
    if (facts.recording) add_recording(out, facts);
    if (shows(config::Key::expect_rate)) add_expected_rates(out, facts);
    add_subnets(out, stack);
    if (facts.memlock) add_memlock(out, *facts.memlock, shows(config::Key::memlock_need));
    if (facts.history) add_history(out, *facts.history);
    return out.text();
}

std::string take(const Call& call, Readers readers) {
    auto facts = observe(call, {memlock::health_source({}),
                                {"the traffic counters", Check::link_quality, read_traffic}});
    if (readers == Readers::caller) return metrics_text(facts, facts.settings());
    const auto visible = config::Config::load_public(call.root);
    if (facts.history) facts.history = public_history(std::move(*facts.history), visible);
    return metrics_text(facts, visible);
}

}  // namespace rdmactl::metrics
