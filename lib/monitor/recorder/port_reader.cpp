#include "monitor/recorder/port_reader.hpp"

namespace rdmactl::monitor {

PortReader::PortReader(Root root, host::Port port)
    : root_(std::move(root)),
      port_(std::move(port)),
      poller_(root_, port_.device_sysfs()),
      state_(root_.open_attribute(port_.sysfs() + "/state")) {}

bool PortReader::is_silent() const {
    return host::PendingRead::age(root_, port_.device_sysfs()) >= host::brief_silence;
}

std::optional<bool> PortReader::is_active() const {
    const auto state = poller_.read(state_);
    return state.empty() ? std::nullopt : std::optional(mentions(state, "ACTIVE"));
}

std::optional<bool> PortReader::has_carried_traffic() {
    constexpr uint64_t management_packets = 20;
    if (!sent_counters_) {
        sent_counters_.emplace();
        for (const auto& directory : {port_.sysfs() + "/counters", port_.sysfs() + "/hw_counters"})
            for (const auto& name : root_.list(directory))
                if (host::counts_sent_packets(name))
                    sent_counters_->push_back(root_.open_attribute(directory + "/" + name));
    }
    uint64_t sent = 0;
    for (const auto& file : *sent_counters_) {
        const auto count = parse_int<uint64_t>(poller_.read(file));
        if (!count && host::PendingRead::age(root_, port_.device_sysfs())) return std::nullopt;
        sent += count.value_or(0);
    }
    const auto before = std::exchange(packets_sent_, sent);
    // Without extended counters, InfiniBand's have 32 bits and stay at the top.
    return sent == UINT32_MAX || (before && sent - *before > management_packets);
}

host::Counters PortReader::read_counters(Ethtool ethtool) const {
    if (ethtool == Ethtool::avoid) return host::read_health_counters(root_, port_);
    return host::read_all_health_counters(root_, port_, is_recorded_counter);
}

std::optional<Membership> PortReader::read_membership(const std::optional<Membership>& known,
                                                      bool whole_table) const {
    const host::PendingRead pending(root_, port_.device_sysfs());
    const auto number = [this](const std::string& file) {
        return parse_int<uint16_t>(root_.attribute(strf("{}/{}", port_.sysfs(), file)), 16);
    };
    Membership now{number("lid").value_or(0), number("sm_lid").value_or(0)};
    const size_t least = whole_table || !known ? SIZE_MAX : known->pkeys.size();
    while (const auto pkey = number(strf("pkeys/{}", now.pkeys.size()))) {
        now.pkeys.push_back(*pkey);
        if ((*pkey & host::partition_bits) == 0 && now.pkeys.size() > least) break;
    }
    // A port that is going down or away has nothing, and that is no news of its manager.
    if (now.lid == 0 || now.sm_lid == 0 || now.pkeys.empty()) return std::nullopt;
    while (!now.pkeys.empty() && (now.pkeys.back() & host::partition_bits) == 0)
        now.pkeys.pop_back();
    return now;
}

}  // namespace rdmactl::monitor
