#include "health/privacy.hpp"

#include <set>

namespace rdmactl::health {
namespace {

using config::Key;

constexpr const char* only_for_root = "only root may see why";

void withhold_words(Finding& finding, std::string message, const char* command) {
    finding.message = std::move(message);
    finding.remedy = strf("sudo rdmactl {}", command);
}

}  // namespace

History public_history(History history, const config::Config& visible) {
    const auto hosts = visible.hosts(Key::monitor_peers);
    const std::set<std::string> named(hosts.begin(), hosts.end());
    int withheld = 0;
    for (auto& [host, peer] : std::exchange(history.peers, {})) {
        if (named.contains(host)) {
            history.peers[host] = std::move(peer);
            continue;
        }
        const auto stand_in = peer.latest.host = strf("private-{}", ++withheld);
        for (auto& finding : peer.latest.findings) withhold_words(finding, only_for_root, "status");
        history.peers[stand_in] = std::move(peer);
    }
    if (history.interval_s != visible.seconds(Key::monitor_interval)) history.interval_s = 0;
    if (history.metrics_file != visible.text(Key::metrics_file)) history.metrics_file.clear();
    if (history.trouble && !visible.is_certain(Key::metrics_file))
        withhold_words(*history.trouble, strf("the monitor has trouble, and {}", only_for_root),
                       "status");
    // They may quote any setting, and no rule reads them.
    history.announced.clear();
    if (history.fabric) history.fabric = public_scan(std::move(*history.fabric));
    return history;
}

api::Baseline public_baseline(api::Baseline baseline, const config::Config& visible) {
    for (const auto& key : config::all_keys())
        if (!visible.is_certain(key.key) || contains(baseline.private_settings, key.name))
            for (auto* const traits : {&baseline.profile.traits, &baseline.profile.identity})
                traits->erase(std::string(key.name));
    baseline.private_settings.clear();
    return baseline;
}

api::FabricReply public_scan(api::FabricReply scan) {
    if (!scan.has_private_names) return scan;
    if (scan.links)
        for (auto& link : *scan.links)
            for (auto& end : link.ends) end.name.clear();
    for (auto& master : scan.masters) master.node.clear();
    for (auto& finding : scan.findings) {
        Strings places;
        for (auto& end : finding.ends) {
            end.name.clear();
            places.push_back(end.text());
        }
        withhold_words(finding,
                       strf("there is {}{}{}", name_of(finding.code), places.empty() ? "" : " at ",
                            join(places, " and ")),
                       "fabric scan");
    }
    return scan;
}

}  // namespace rdmactl::health
