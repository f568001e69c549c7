#include "monitor/tick.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "config/config.hpp"
#include "fabric/scan.hpp"
#include "health/observe.hpp"
#include "health/sources.hpp"
#include "host/marker.hpp"
#include "host/network.hpp"
#include "probe/launch/launch.hpp"
#include "probe/protocol/tcp.hpp"
#include "varlink/isolate.hpp"
#include "views/metrics/metrics.hpp"

namespace rdmactl::monitor {
namespace {

using config::Key;

constexpr double max_tick_s = 60;
constexpr double jitter = 0.1;
constexpr size_t peers_in_a_batch = 8;
constexpr uint32_t round_trips = 50;
// No batch starts later than this. The peers that are left go first in the next turn.
constexpr Duration probing_time = 45s;
constexpr Duration scanning_time = 45s;

// A turn that hangs in a driver cannot be killed, and must not be joined by another each minute.
Result<Fd> take_turn(const Root& root) {
    TRY(root.make_directories(health::monitor_directory));
    auto lock = root.lock(strf("{}/lock", health::monitor_directory), Deadline(0ms));
    if (lock || lock.error().code != Code::busy) return lock;
    return fail(Code::busy, "an earlier turn is stuck in the kernel", "journalctl -k -n 50");
}

std::string own_name() {
    utsname names{};
    uname(&names);
    return names.nodename;
}

// A host may have many names, such as one for each of its networks. The resolver may hang.
Strings without_this_host(const Strings& hosts) {
    const auto is_here = [](const std::string& name) {
        return std::ranges::any_of(
            probe::resolve(name).value_or(std::vector<sockaddr_storage>{}),
            [](const auto& address) {
                return host::find_route({}, host::Ip::of(address)).value_or(host::Route{}).is_local;
            });
    };
    std::vector<ForkedWork> questions;
    questions.reserve(hosts.size());
    for (const auto& name : hosts)
        questions.push_back(
            {"the address of " + name, Deadline(5s), [&] { return to_json(is_here(name)); }});
    const auto answers = run_forked(questions);
    Strings others;
    for (size_t i = 0; i < hosts.size(); ++i)
        if (answers[i] != "true") others.push_back(hosts[i]);
    return others;
}

health::Facts observe_with_cables(const Call& call) {
    const auto facts = health::observe_patiently(call);
    return health::gather(health::cable_sources(facts), call, facts);
}

class Turn {
  public:
    Turn(const Call& call, const config::Config& config,
         const std::function<void(const Change&)>& announce)
        : call_(call),
          config_(config),
          announce_(announce),
          history_(health::load_history(call.root).value_or(History{})) {}

    Result<> run() {
        const auto facts = observe_with_cables(call_);
        history_.checked = *facts.now;
        history_.interval_s = config_.seconds(Key::monitor_interval);

        history_.started = host::is_stack_up(call_.root);
        const auto old_file = std::exchange(history_.metrics_file, config_.text(Key::metrics_file));
        if (old_file != history_.metrics_file) metrics::withdraw(call_.root, old_file);

        if (history_.started) {
            const auto changes = observe_host(history_, facts);
            TRY(commit(changes));
            // A lost link makes the probes time out, and its news should not wait for that.
            if (!changes.empty()) write_metrics();
            TRY(probe_peers());
            TRY(scan_fabric());
        } else {
            history_.peers.clear();
            history_.announced.clear();
            history_.fabric.reset();
            TRY(commit({}));
        }
        tell_recorder();
        write_metrics();
        return report_trouble();
    }

  private:
    // At the end of each turn too, since the recorder forgets them when the stack restarts.
    void tell_recorder() {
        const bool are_private = !config::is_public(call_.root) ||
                                 (history_.fabric && history_.fabric->has_private_names);
        auto troubles = troubles_of(history_, are_private);
        if (std::exchange(had_troubles_, !troubles.empty()) || had_troubles_)
            std::ignore =
                health::leave_note(call_.root, {.monitors_troubles = std::move(troubles)});
    }

    Result<> commit(const Changes& changes) {
        TRY(health::save_history(call_.root, history_));
        if (!changes.empty()) tell_recorder();
        for (const auto& change : changes) announce_(change);
        return {};
    }

    Result<api::ProbeReply> probe_batch(const Strings& hosts) const {
        // No fallback: a stock server on 18515 takes one connection, and it is somebody's.
        api::ProbeRequest request{.hosts = hosts,
                                  .tuning = {.iterations = round_trips, .events = true},
                                  .histogram = true,
                                  .fallback = false,
                                  .check_host = false,
                                  .flow_labels = flows_to_try(history_, hosts)};
        auto reply = TRY(probe::launch(request));
        request.hosts = need_all_flows(history_, reply);
        if (request.hosts.empty()) return reply;
        add_all_new(*request.flow_labels, api::flow_labels(api::default_flows));
        auto again = TRY(probe::launch(request));
        const auto is_repeated = [&request](auto& one) {
            return contains(request.hosts, one.host);
        };
        std::erase_if(reply.hosts, is_repeated);
        std::erase_if(reply.paths, is_repeated);
        append(reply.hosts, std::move(again.hosts));
        append(reply.paths, std::move(again.paths));
        return reply;
    }

    Result<> probe_peers() {
        const double slack = tick_seconds(history_.interval_s) / 2;

        const auto due =
            due_peers(history_, other_hosts(config_.hosts(Key::monitor_peers), own_name()),
                      history_.checked.uptime_s - history_.interval_s + slack);

        const auto deadline = call_.deadline.within(probing_time);
        for (auto first = due.begin(); first != due.end() && !deadline.passed();) {
            const auto last = std::ranges::next(first, peers_in_a_batch, due.end());
            const Strings batch(std::exchange(first, last), last);
            const auto hosts = without_this_host(batch);
            for (const auto& name : batch)
                if (!contains(hosts, name)) history_.peers.erase(name);
            if (hosts.empty()) continue;
            const auto reply = probe_batch(hosts);
            if (!host::is_stack_up(call_.root)) break;
            if (!reply) {
                note(reply.error(), "the monitor cannot probe");
                break;
            }
            if (std::ranges::any_of(reply->hosts, [](const api::HostVerdict& one) {
                    return one.ok || has_code(one.findings, Code::flows_failing);
                }))
                TRY(health::save_last_success(call_.root, history_.checked));
            const auto changes = observe_probe(history_, *reply, history_.checked);
            if (!changes.empty()) TRY(commit(changes));
        }
        return commit({});
    }

    Result<> scan_fabric() {
        const double age_s = static_cast<double>(
            history_.checked.unix_s - history_.fabric.value_or(api::FabricReply{}).scanned_at);
        if (!config_.is_yes(Key::monitor_fabric)) {
            history_.fabric.reset();
        } else if (std::abs(age_s) >= history_.interval_s - tick_seconds(history_.interval_s) / 2) {
            auto scan = varlink::isolate<api::FabricReply>(
                "the scan", Deadline(scanning_time + 5s),
                [this] { return fabric::scan({.timeout = to_seconds(scanning_time)}, call_); });
            if (scan) return commit(observe_fabric(history_, std::move(*scan)));
            note(scan.error(), "the monitor cannot scan the fabric");
            history_.fabric.reset();
        }
        return commit({});
    }

    void write_metrics() {
        if (history_.metrics_file.empty()) return;
        const auto written = metrics::publish(call_.root, history_.metrics_file,
                                              metrics::take(call_, metrics::Readers::anyone));
        if (written) return;
        auto error = written.error();
        if (error.remedy.empty())
            error.remedy = "Choose a directory that exists under /var, /run, /srv, /opt or /etc.";
        note(error, "METRICS_FILE is not fresh");
    }

    void note(const Error& error, std::string_view what) {
        trouble_ = warning_finding(error.code, strf("{}: {}", what, error.message), error.remedy);
    }

    Result<> report_trouble() {
        if (trouble_ == history_.trouble) return {};
        history_.trouble = trouble_;
        return commit({{.message = trouble_ ? trouble_->message : "the monitor works again",
                        .cause = trouble_}});
    }

    const Call& call_;
    const config::Config& config_;
    const std::function<void(const Change&)>& announce_;
    History history_;
    std::optional<Finding> trouble_;
    bool had_troubles_ = !troubles_of(history_, false).empty();
};

}  // namespace

Result<> forget(const Root& root) {
    if (const auto history = health::load_history(root)) {
        metrics::withdraw(root, history->metrics_file);
        if (!troubles_of(*history, false).empty())
            std::ignore = health::leave_note(root, {.monitors_troubles = health::Troubles{}});
    }
    metrics::withdraw(root, config::Config::load(root).text(Key::metrics_file));
    return root.exists(health::history_file) ? root.remove(health::history_file) : Result<>{};
}

double tick_seconds(double interval_s) {
    return interval_s / std::ceil(interval_s / max_tick_s);
}

Strings other_hosts(Strings hosts, std::string_view own_name) {
    const auto own = to_lower(own_name);
    std::erase_if(hosts, [&own](const std::string& host) {
        const auto name = to_lower(host);
        return name == own || name.starts_with(own + ".") || own.starts_with(name + ".");
    });
    return hosts;
}

Result<std::optional<Duration>> tick(const Call& call,
                                     const std::function<void(const Change&)>& announce) {
    const auto config = config::Config::load(call.root);
    if (config.text(Key::monitor_peers).empty() && config.text(Key::metrics_file).empty() &&
        !config.is_yes(Key::monitor_fabric)) {
        TRY(forget(call.root));
        return std::nullopt;
    }
    // Jitter keeps hosts that booted together from calling on one peer together.
    std::random_device random;
    const auto period =
        from_seconds(tick_seconds(config.seconds(Key::monitor_interval)) *
                     std::uniform_real_distribution(1 - jitter, 1 + jitter)(random));
    const Deadline next(period);
    const auto lock = TRY(take_turn(call.root));
    TRY(Turn(call, config, announce).run());
    return std::max(next.left(), period / 2);
}

}  // namespace rdmactl::monitor
