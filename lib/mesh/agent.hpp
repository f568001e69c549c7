// The part of a mesh test that runs on each host, and what it says and is told.
//
// An engine copies its standard input to every host and labels each line that comes back. That is
// all the transport there is: orders go to everyone, and each agent picks out its own part.
#pragma once

#include "mesh/results.hpp"

namespace rdmactl::mesh {

inline constexpr const char* agent_command = "mesh-agent";
inline constexpr int agent_protocol = 1;

// Slurm breaks lines at 1 KiB, so a report is sent in pieces. Login scripts print lines too.
inline constexpr std::string_view piece_prefix = "rdmactl-mesh-piece ";
inline constexpr std::string_view report_prefix = "rdmactl-mesh-report ";  // the last piece
inline constexpr size_t max_report_size = size_t{256} << 10;

struct Seat {
    HostId id = 0;
    std::string address;
    // A host cannot know its name in the nodeset, so it finds its seat by the token that it chose.
    uint64_t token = 0;
    RDMACTL_FIELDS(Seat, id, address, token)
};

struct Setup {
    std::vector<Seat> seats;
    api::ProbeRequest probe;
    RDMACTL_FIELDS(Setup, seats, probe)
};

// The first line holds a Setup, and each later one an Order.
struct Order {
    int id = 0;
    std::optional<int> round;     // of the schedule; otherwise `pairs`
    std::vector<HostId> leaving;  // their scheduled probes are off, even those of earlier orders
    Pairings pairs;
    RDMACTL_FIELDS(Order, id, round, leaving, pairs)
};

// The first one has the protocol and the token, and each later one answers an order.
struct Report {
    int protocol = 0;
    uint64_t token = 0;
    int order = 0;
    std::optional<Outcome> outcome;  // absent for a probe that was called off
    RDMACTL_FIELDS(Report, protocol, token, order, outcome)
};

// Cuts a stream into lines, and drops those that are too long.
class Lines {
  public:
    explicit Lines(size_t max_size) : max_size_(max_size) {}
    Strings feed(std::string_view bytes);

  private:
    size_t max_size_;
    std::string partial_;
};

std::string encode(const Report& report);

using Prober = std::function<Result<api::ProbeReply>(const api::ProbeRequest&)>;

// Follows orders until the input ends.
Result<> run_agent(int in, int out, const Prober& prober);

}  // namespace rdmactl::mesh
