// How the host differs from its baseline.

#include "health/profile.hpp"
#include "health/rules.hpp"
#include "health/traits.hpp"

namespace rdmactl::health {
namespace {

constexpr const char* accept_remedy = "If this is meant, run `rdmactl baseline save`.";

bool is_ignored(const Facts& facts, const std::string& device, const api::PortProfile& was) {
    const host::Port port{
        .device = device, .port = was.port, .guid = was.guid, .netdev = was.netdev};
    return std::ranges::any_of(
        facts.settings().list(config::Key::ignore_ports),
        [&port](const std::string& pattern) { return port.matches(pattern); });
}

// The baseline without the ports that IGNORE_PORTS has named since. `now` gives their names.
api::Profile expected_profile(const Facts& facts, const api::Profile& now) {
    auto expected = facts.baseline->profile;
    const auto matches = match_adapters(expected, now);
    for (size_t i = 0; i < matches.size(); ++i) {
        const auto name = matches[i] != nullptr ? matches[i]->name : expected.adapters[i].name;
        std::erase_if(expected.adapters[i].ports, [&](const auto& port) {
            return is_ignored(facts, name, port) ||
                   contains(facts.settings().list(config::Key::ignore_ports),
                            expected.adapters[i].slot);
        });
    }
    std::erase_if(expected.adapters, [](const auto& adapter) { return adapter.ports.empty(); });
    return expected;
}

// 0.2.0 saved the rate that sysfs gave, which may be more than the link ever had.
double saved_rate(const Facts& facts, const std::string& device, const api::PortProfile& was) {
    const auto& traits = facts.baseline->profile.traits;
    const auto release = traits.find(key_of(Trait::rdmactl));
    if (release != traits.end() && natural_less(release->second, "0.3"))
        for (const auto& port : facts.hardware->device(device).ports)
            if (port.port == was.port && port.rounded_rate_gbps == was.rate_gbps)
                return port.rate_gbps;
    return was.rate_gbps;
}

Findings lost_adapters(const Facts& facts) {
    if (facts.hardware->devices.empty()) return {};  // missing_devices() says why
    const auto now = profile_of(facts);
    const auto expected = expected_profile(facts, now);
    const auto matches = match_adapters(expected, now);
    Findings findings;
    for (size_t i = 0; i < matches.size(); ++i) {
        const auto& was = expected.adapters[i];
        if (is_without_device(facts, was.slot)) continue;  // deviceless_functions() says why
        for (const auto& port : was.ports) {
            if (matches[i] != nullptr &&
                std::ranges::count(matches[i]->ports, port.port, &api::PortProfile::port) > 0)
                continue;
            // Jobs do not miss a port that did not work.
            findings.push_back({Code::no_device, port.works ? Severity::error : Severity::warning,
                                Where::local,
                                strf("the baseline has {} ({}), which is gone",
                                     port_name(was, port.port), was.slot),
                                strf("Look for the reason in `journalctl -k`. {}", accept_remedy)});
        }
    }
    return findings;
}

Findings drift(const Facts& facts) {
    constexpr size_t most_shown = 20;
    if (facts.hardware->devices.empty()) return {};
    const auto now = profile_of(facts);
    auto expected = expected_profile(facts, now);
    // What has been lost, has stopped working or has slowed down is an error of its own.
    const auto matches = match_adapters(expected, now);
    for (size_t i = 0; i < matches.size(); ++i)
        for (auto& was : expected.adapters[i].ports)
            for (const auto& port :
                 matches[i] != nullptr ? matches[i]->ports : std::vector<api::PortProfile>{}) {
                if (port.port != was.port) continue;
                if (was.works) was.traits.erase(key_of(Trait::state));
                if (port.rate_gbps < was.rate_gbps) was.traits.erase(key_of(Trait::rate));
            }
    auto found = differences(expected, now);
    std::erase_if(found, [](const api::Difference& one) { return !one.to; });

    Findings findings;
    for (const auto& [fact, from, to] : found)
        if (findings.size() < most_shown)
            findings.push_back(
                warning_finding(Code::drift,
                                from ? strf("{} is {}, and the baseline has {}", fact, *to, *from)
                                     : strf("{} is not in the baseline", fact),
                                accept_remedy));
    if (found.size() > most_shown)
        findings.push_back(warning_finding(
            Code::drift, strf("{} more facts differ from the baseline", found.size() - most_shown),
            "rdmactl baseline show"));
    return findings;
}

}  // namespace

ByPort<double> baseline_rates(const Facts& facts) {
    ByPort<double> rates;
    if (!facts.baseline) return rates;
    const auto now = profile_of(facts);
    const auto matches = match_adapters(facts.baseline->profile, now);
    for (size_t i = 0; i < matches.size(); ++i)
        for (const auto& port : facts.baseline->profile.adapters[i].ports)
            if (matches[i] != nullptr && port.works)
                rates[strf("{}/{}", matches[i]->name, port.port)] =
                    saved_rate(facts, matches[i]->name, port);
    return rates;
}

ByPort<SavedPartitions> baseline_partitions(const Facts& facts) {
    ByPort<SavedPartitions> partitions;
    if (!facts.baseline) return partitions;
    const auto now = profile_of(facts);
    const auto matches = match_adapters(facts.baseline->profile, now);
    for (size_t i = 0; i < matches.size(); ++i)
        for (const auto& port : facts.baseline->profile.adapters[i].ports) {
            const auto pkeys = port.traits.find(key_of(Trait::pkeys));
            if (matches[i] == nullptr || pkeys == port.traits.end()) continue;
            auto& saved = partitions[strf("{}/{}", matches[i]->name, port.port)];
            for (const auto& text : split(pkeys->second, ", "))
                if (const auto pkey = parse_int<uint16_t>(text, 16))
                    add_new(saved.all, *pkey & host::partition_bits);
            saved.with_ipoib = port.ipoib_partitions;
        }
    return partitions;
}

Rules baseline_rules() {
    return {
        {has<&Facts::hardware, &Facts::baseline>, lost_adapters},
        {has<&Facts::hardware, &Facts::baseline>, drift},
    };
}

}  // namespace rdmactl::health
