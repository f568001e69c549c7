// What one end finds when it looks for the cause of a failure.
#pragma once

#include "probe/local/ports.hpp"

namespace rdmactl::probe {

// A queueing discipline that has dropped packets during an attempt, or still holds some.
struct StuckQueue {
    std::string netdev;
    std::string kind;
    uint32_t dropped = 0;
    uint32_t queued = 0;
    RDMACTL_FIELDS(StuckQueue, netdev, kind, dropped, queued)
};

// What one end saw of an attempt.
struct Evidence {
    host::Counters counters;  // those that changed, and by how much
    uint64_t received = 0;    // messages
    std::string failure;      // the error of a work request, or of connecting
    bool no_neighbour = false;
    bool firewall_refuses = false;
    bool has_firewall = false;
    bool has_route = true;  // through the port's own interface
    std::string routed_by;  // the interface that the routing tables choose
    std::string gateway;
    int route_mtu = 0;
    // For a program that names no source address.
    std::string unbound_by;
    std::string unbound_source;
    bool refuses_input = false;  // by the routing tables, from the other end's address
    // rp_filter or arp_filter, if it makes the port's interface ignore hosts routed by another.
    std::string strict_filter;
    bool arp_is_off = false;
    std::string ignores_arp;  // the sysctl whose value is "never answer"
    std::string neighbour;    // the MAC address that this end has for the other
    bool neighbour_is_static = false;
    bool neighbour_is_proxy = false;  // several other addresses have it too
    std::string mac;                  // of the port's interface
    std::string holder;               // an interface here that has the other end's address
    std::map<std::string, std::string> other_interfaces;  // their MAC addresses, by name
    std::optional<StuckQueue> queue;
    Findings problems;  // of the port, by now
    RDMACTL_FIELDS(Evidence, counters, received, failure, no_neighbour, firewall_refuses, has_route,
                   routed_by, strict_filter, neighbour, other_interfaces, problems,
                   neighbour_is_static, neighbour_is_proxy, mac, holder, has_firewall, gateway,
                   route_mtu, unbound_by, unbound_source, refuses_input, arp_is_off, ignores_arp,
                   queue)
};

// Measures how a port's counters move while it lives.
class CounterWatch {
  public:
    explicit CounterWatch(const PortAdvert& advert);
    host::Counters changes() const;

  private:
    host::Port port_;
    host::Counters before_;
    Deadline fresh_;
};

// The same for the host's queueing disciplines.
struct QueueWatch {
    std::vector<host::Qdisc> before = host::read_qdiscs();

    // Nothing for an adapter, whose RDMA packets pass none of them.
    static std::optional<QueueWatch> for_rdma_of(const PortAdvert& port);
    std::optional<StuckQueue> stuck_on(const Strings& netdevs) const;
};

// Adds the port's present state, and all that lies between `own` and `other` within this host.
void investigate(const PortAdvert& advert, const Address& own, const host::Ip& other,
                 Evidence& evidence, const std::optional<QueueWatch>& queues = {});

}  // namespace rdmactl::probe
