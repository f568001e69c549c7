// Management packets, sent through a local port's umad device.
#pragma once

#include <array>
#include <functional>

#include "base/deadline.hpp"
#include "host/devices.hpp"

namespace rdmactl::mad {

// The port to leave by at each hop. It needs no subnet manager; empty is the local port itself.
using Route = std::vector<uint8_t>;
using Payload = std::array<uint8_t, 64>;

struct Smp {
    uint16_t attribute = 0;
    Route route;
    uint32_t modifier = 0;
    int lid = 0;                 // used in place of the route, unless it is 0
    std::optional<Payload> set;  // makes it a Set
};

// A Get of the performance agent. It goes by LID, so a subnet manager must have set up the routes.
struct CountersQuery {
    static constexpr int all_ports = 255;  // of a switch, added up
    int lid = 0;
    int port = 0;
    uint16_t attribute = 0x12;  // PortCounters
};

// What the subnet administrator says of a multicast group. It tells only members of the partition.
struct MulticastGroup {
    bool exists = false;
    int mtu = 0;  // in bytes
    double gbps = 0;
    RDMACTL_FIELDS(MulticastGroup, exists, mtu, gbps)
};

using CountersPayload = std::array<uint8_t, 192>;
using Answers = std::vector<std::optional<Payload>>;
using CountersAnswers = std::vector<std::optional<CountersPayload>>;

// It never opens issmN, which would announce this port as a subnet manager.
class Agent {
  public:
    // A packet that gets no answer is sent again with the next of the keys. It fails with
    // Code::unsupported for a port that may never send management packets.
    static Result<Agent> open(const Root& root, const host::Port& port,
                              std::vector<uint64_t> m_keys, Deadline deadline);
    Agent(Agent&& other) noexcept;
    Agent& operator=(Agent&&) = delete;
    ~Agent();

    Deadline deadline() const { return deadline_; }
    void set_deadline(Deadline deadline) { deadline_ = deadline; }

    // The answers in order. One that is refused, lost or too late is absent.
    Answers ask_all(const std::vector<Smp>& smps);
    std::optional<Payload> ask(const Smp& smp) { return ask_all({smp})[0]; }
    CountersAnswers ask_counters(const std::vector<CountersQuery>& queries);

    // A group is absent from the answers if the administrator is silent or busy.
    std::vector<std::optional<MulticastGroup>> ask_groups(const std::vector<host::Ip>& mgids);

    uint64_t packets_sent() const { return packets_sent_; }

  private:
    using Mad = std::array<uint8_t, 256>;
    // Sends the packet with this index under this transaction ID. Gives 0 or an errno.
    using Send = std::function<int(size_t index, uint32_t transaction, uint64_t m_key)>;
    // How many packets may await their answers. One that is `overdue` no longer counts.
    struct Window {
        size_t size = 0;
        std::optional<Duration> overdue;
    };

    Agent(int port, host::Port where, std::vector<uint64_t> m_keys, Deadline deadline)
        : port_(port), where_(std::move(where)), m_keys_(std::move(m_keys)), deadline_(deadline) {}
    int send_smp(const Smp& smp, uint32_t transaction, uint64_t m_key) const;
    bool is_refused();
    void open_general_services();
    // The replies in order, whatever their status.
    std::vector<std::optional<Mad>> exchange(int port, size_t count, Window window,
                                             const Send& send);

    int port_;
    int general_port_ = -1;  // the same, unless an SMI device sends the SMPs
    int by_route_ = -1;
    int by_lid_ = -1;
    int for_counters_ = -1;
    int for_administrator_ = -1;
    int pkey_index_ = 0;  // of the default partition, which every agent is in
    host::Port where_;
    std::vector<uint64_t> m_keys_;
    uint64_t working_key_ = m_keys_.at(0);
    Deadline deadline_;
    uint64_t packets_sent_ = 0;
    // From the clock, so that an answer meant for an earlier agent matches nothing of ours.
    uint32_t last_transaction_ = std::chrono::steady_clock::now().time_since_epoch() / 1us;
};

}  // namespace rdmactl::mad
