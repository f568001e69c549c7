#include "health/history.hpp"

#include <algorithm>
#include <ctime>

#include "health/privacy.hpp"

namespace rdmactl::health {
namespace {

constexpr const char* last_success_file = "/run/rdmactl/monitor/success.json";

struct LastSuccess {
    int format = 1;
    double uptime_s = 0;
    RDMACTL_FIELDS(LastSuccess, format, uptime_s)
};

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

void Recent::add(uint64_t amount, Moment now, int64_t window_s) {
    std::erase_if(rises, [&](const Rise& rise) {
        return now.uptime_s - rise.uptime_s > static_cast<double>(window_s);
    });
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

host::Counters PortHistory::recent_rises() const {
    host::Counters rises;
    for (const auto& [name, recent] : recent_errors) rises[name] = recent.total();
    return rises;
}

host::Counters PortHistory::excessive_errors() const {
    return host::judge_counters(recent_rises(), {host::Per::quarter_hour}).excessive;
}

std::vector<api::PeerHealth> History::checked_peers() const {
    std::vector<api::PeerHealth> found;
    for (const auto& [host, peer] : peers)
        if (peer.latest.checked_at != 0) found.push_back(peer.latest);
    std::ranges::sort(found, natural_less, &api::PeerHealth::host);
    return found;
}

std::optional<History> load_history(const Root& root) {
    constexpr size_t max_history_size = size_t{64} << 20;
    const auto text = root.read(history_file, max_history_size);
    if (!text) return std::nullopt;
    auto history = from_json<History>(*text);
    if (!history) return std::nullopt;
    if (root.is_for_anyone()) return public_history(*history, config::Config::load_public(root));
    return *std::move(history);
}

Result<> save_history(const Root& root, const History& history) {
    return root.replace(history_file, to_json(history), private_mode);
}

std::optional<double> since_last_success(const Root& root) {
    const auto last = root.read(last_success_file).and_then([](const std::string& text) {
        return from_json<LastSuccess>(text);
    });
    if (!last || last->format != LastSuccess{}.format) return std::nullopt;
    return Moment::now().uptime_s - last->uptime_s;
}

Result<> save_last_success(const Root& root, Moment when) {
    return root.replace(last_success_file, to_json(LastSuccess{.uptime_s = when.uptime_s}));
}

}  // namespace rdmactl::health
