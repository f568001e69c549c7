// Who probes whom in which round: a round-robin tournament, by the circle method.
#pragma once

#include "cluster/launch/targets.hpp"

namespace rdmactl::mesh {

using cluster::HostId;

struct HostPair {
    HostId from = 0;
    HostId to = 0;
    RDMACTL_FIELDS(HostPair, from, to)
    bool operator==(const HostPair&) const = default;
};
using HostPairs = std::vector<HostPair>;

// Every agent has the list of hosts and computes its own part, so an order only names the round.
class Schedule {
  public:
    Schedule() = default;
    explicit Schedule(std::vector<HostId> hosts) : hosts_(std::move(hosts)) {}

    const std::vector<HostId>& hosts() const { return hosts_; }

    // All pairs take n - 1 rounds, and `sample` peers for each host take `sample` rounds. Either
    // takes one more if n is odd, because one host then rests in each round.
    int rounds(std::optional<int> sample = {}) const {
        if (size() < 2) return 0;
        return sample && *sample < circle() ? *sample + size() % 2 : circle();
    }

    // The pair that the host at this position belongs to, unless it rests.
    std::optional<HostPair> pair_at(int round, int position) const {
        const int other = position == circle() ? round
                          : position == round  ? circle()
                                               : (2 * round - position + circle()) % circle();
        if (other >= size()) return std::nullopt;
        // Roles alternate, so that a few rounds test a host both as caller and as responder.
        if ((position < other) == (round % 2 == 0))
            return HostPair{hosts_[position], hosts_[other]};
        return HostPair{hosts_[other], hosts_[position]};
    }

    HostPairs pairs(int round) const {
        HostPairs all;
        for (int position = 0; position < size(); ++position)
            if (const auto pair = pair_at(round, position); pair && pair->from == hosts_[position])
                all.push_back(*pair);
        return all;
    }

  private:
    int size() const { return static_cast<int>(hosts_.size()); }
    // How many positions rotate: an odd number. One more stays put, and is empty if n is odd.
    int circle() const { return size() - 1 + size() % 2; }

    std::vector<HostId> hosts_;
};

}  // namespace rdmactl::mesh
