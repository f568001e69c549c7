#include "health/history.hpp"

#include <algorithm>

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
