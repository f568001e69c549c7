// Who probes whom in which round: a round-robin tournament, by the circle method.
#pragma once

#include <optional>
#include <vector>

#include "base/reflect.hpp"

namespace rdmactl::mesh {

using HostId = int;  // an index into the expanded nodeset

struct Pairing {
    HostId from = 0;
    HostId to = 0;
    RDMACTL_FIELDS(Pairing, from, to)
    bool operator==(const Pairing&) const = default;
};
using Pairings = std::vector<Pairing>;

// Every host computes its own part from the seating, so a round costs one short line of input.
class Schedule {
  public:
    Schedule() = default;
    explicit Schedule(std::vector<HostId> seats) : seats_(std::move(seats)) {}

    const std::vector<HostId>& seats() const { return seats_; }

    // n - 1 for all pairs. With an odd number of hosts one rests in each round, so it takes one
    // more, and so does giving every host at least `sample` peers.
    int rounds(std::optional<int> sample = {}) const {
        if (size() < 2) return 0;
        return sample && *sample < circle() ? *sample + size() % 2 : circle();
    }

    // The pair that the host in this seat belongs to, unless it rests.
    std::optional<Pairing> pairing(int round, int seat) const {
        const int other = seat == circle() ? round
                          : seat == round  ? circle()
                                           : (2 * round - seat + circle()) % circle();
        if (other >= size()) return std::nullopt;
        // Roles alternate, so that a few rounds test a host both as caller and as responder.
        if ((seat < other) == (round % 2 == 0)) return Pairing{seats_[seat], seats_[other]};
        return Pairing{seats_[other], seats_[seat]};
    }

    Pairings pairings(int round) const {
        Pairings all;
        for (int seat = 0; seat < size(); ++seat)
            if (const auto pair = pairing(round, seat); pair && pair->from == seats_[seat])
                all.push_back(*pair);
        return all;
    }

  private:
    int size() const { return static_cast<int>(seats_.size()); }
    // The seats that rotate, an odd number. One more stays put, and may be empty.
    int circle() const { return size() - 1 + size() % 2; }

    std::vector<HostId> seats_;
};

}  // namespace rdmactl::mesh
