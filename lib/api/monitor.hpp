// What the monitor has seen, and the metrics.
#pragma once

#include <algorithm>
#include <ctime>

#include "api/method.hpp"

namespace rdmactl::api {

struct PeerHealth {
    std::string host;
    bool ok = false;
    int64_t checked_at = 0;  // seconds since 1970, as is `since`
    int64_t since = 0;       // when `ok` or the cause last changed
    std::optional<double> rtt_us;
    Findings findings;  // the probe's
    RDMACTL_FIELDS(PeerHealth, host, ok, checked_at, since, rtt_us, findings)
};

struct PortHealth {
    std::string device;
    int port = 0;
    uint64_t drops = 0;  // since the stack started
    bool flapping = false;
    bool errors_rising = false;
    RDMACTL_FIELDS(PortHealth, device, port, drops, flapping, errors_rising)
};

struct Health {
    int64_t checked_at = 0;
    double interval_s = 0;
    std::vector<PeerHealth> peers;
    std::vector<PortHealth> ports;
    Findings findings;  // a failing peer is only a warning on this host
    RDMACTL_FIELDS(Health, checked_at, interval_s, peers, ports, findings)

    // "3 of 4 peers healthy, checked 12 s ago".
    std::string summary() const {
        const auto when =
            strf("checked {} s ago", std::max<int64_t>(0, std::time(nullptr) - checked_at));
        if (peers.empty()) return strf("{}, {}", count_of(ports.size(), "port"), when);
        return strf("{} of {} healthy, {}", std::ranges::count(peers, true, &PeerHealth::ok),
                    count_of(peers.size(), "peer"), when);
    }
};

struct MetricsReply {
    std::string text;
    RDMACTL_FIELDS(MetricsReply, text)
};

inline constexpr Method<Empty, MetricsReply> metrics{
    "Metrics", Access::anyone, 30s, "This host's health in the Prometheus text format."};

}  // namespace rdmactl::api
