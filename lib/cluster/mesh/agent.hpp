// The part of a mesh test that runs on each host, and what it says and is told.
//
// The launcher copies its standard input to every host and labels each line that comes back. That
// is all the transport there is: orders go to everyone, and each agent picks out its own part.
#pragma once

#include <deque>
#include <functional>
#include <set>

#include "cluster/mesh/results.hpp"

namespace rdmactl::mesh {

inline constexpr const char* agent_command = "mesh-agent";
inline constexpr int agent_protocol = 1;

struct Participant {
    HostId id = 0;
    std::string address;
    // A host cannot know its name in the nodeset, so it finds its entry by the token that it chose.
    uint64_t token = 0;
    RDMACTL_FIELDS(Participant, id, address, token)
};

struct Setup {
    std::vector<Participant> seats;  // in the order of the schedule; 0.2.0 reads this key
    api::ProbeRequest probe;
    RDMACTL_FIELDS(Setup, seats, probe)
};

// The first line holds a Setup, and each later one an Order.
struct Order {
    int id = 0;
    std::optional<int> round;     // of the schedule; otherwise `pairs`
    std::vector<HostId> leaving;  // their scheduled probes are off, even those of earlier orders
    HostPairs pairs;
    bool inspect = false;  // every host describes itself, and probes nobody
    bool retests_flows = false;
    RDMACTL_FIELDS(Order, id, round, leaving, pairs, inspect, retests_flows)
};

// The first one has the protocol and the token, and each later one answers an order.
struct Report {
    int protocol = 0;
    uint64_t token = 0;
    int order = 0;
    std::optional<ProbeSummary> outcome;        // absent for a probe that was called off
    bool can_inspect = false;                   // only 0.2.0 reads it, in the first one
    std::optional<api::HostRecord> inspection;  // with the counters as they stand
    Findings lost_rails;                        // in the first one
    RDMACTL_FIELDS(Report, protocol, token, order, outcome, can_inspect, inspection, lost_rails)
};

class MeshAgent {
  public:
    using RunProbe = std::function<Result<api::ProbeReply>(const api::ProbeRequest&)>;

    explicit MeshAgent(uint64_t token) : token_(token) {}

    Report greeting() const {
        return {.protocol = agent_protocol, .token = token_, .can_inspect = true};
    }
    // False if this host has no part to play.
    Result<bool> on_line(const std::string& line);
    bool has_work() const { return !backlog_.empty(); }
    Report probe_next(const RunProbe& probe);

  private:
    struct QueuedProbe {
        int order = 0;
        HostId peer = 0;
        bool scheduled = false;
        bool retests_flows = false;
    };

    HostId self() const { return schedule_.hosts()[*position_]; }
    bool is_called_off(HostId peer) const { return gone_.contains(self()) || gone_.contains(peer); }
    bool set_up(const Setup& setup);
    std::optional<HostId> peer_in(const Order& order) const;

    uint64_t token_;
    std::optional<int> position_;
    Schedule schedule_;
    std::map<HostId, std::string> addresses_;
    std::set<HostId> gone_;
    std::deque<QueuedProbe> backlog_;
    api::ProbeRequest request_;
    bool has_inspected_ = false;
};

// Follows the orders on standard input until it ends.
Result<> run_agent();

}  // namespace rdmactl::mesh
