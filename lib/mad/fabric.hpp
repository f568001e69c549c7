// What the fabric itself says about its subnet managers. Neither a port's state nor the SA can
// tell: both outlive a dead master.
#pragma once

#include <set>

#include "mad/topology.hpp"

namespace rdmactl::mad {

struct LocalPort {
    bool has_link = false;
    bool active = false;
    bool has_manager = false;  // some process holds the port's issm device
    int lid = 0;
    int sm_lid = 0;
    int mtu = 0;           // in bytes, as the subnet manager has set it for the link
    double best_gbps = 0;  // that it supports, with or without a link

    RDMACTL_FIELDS(LocalPort, has_link, active, has_manager, lid, sm_lid, mtu, best_gbps)

    bool last_swept_from_here() const { return lid != 0 && sm_lid == lid; }
};

// What a few packets tell of a port's subnet.
struct SubnetView {
    LocalPort local;
    std::optional<Manager> local_manager;
    std::optional<Manager> master;
    // The neighbour is asked only about a port that is not active, or is below its own best rate.
    std::optional<Link> link;  // absent unless it answered
    bool neighbour_is_silent = false;
    std::optional<Manager> awaited;  // a manager that has yet to activate the port
    // The local manager is a standby, and this host's partitions.conf does not give its port and
    // the master's the P_Keys that they have.
    bool standby_differs = false;
    RDMACTL_FIELDS(SubnetView, local, local_manager, master, link, neighbour_is_silent, awaited,
                   standby_differs)
};

struct Peer {
    Manager manager;
    Route route;
};

struct SubnetMap {
    std::vector<Peer> peers;      // a master first, then in order of succession
    std::set<std::string> ports;  // the GUID of every port that was reached
    bool complete = true;
    bool all_managers_answered = true;
    Topology topology;

    const Manager* master() const;
    std::vector<Manager> managers() const;
    // The manager that would win an election, if all are standbys and so none will hold one soon.
    const Peer* stranded_heir() const;
};

class Fabric {
  public:
    // The keys come from the site's opensm.conf.
    static Result<Fabric> open(const Root& root, const host::Port& port, Deadline deadline);

    Agent& agent() { return agent_; }
    Result<LocalPort> local_port();
    // Sets a disabled port polling for a link again.
    Result<> enable_local_port();
    std::optional<Manager> local_manager() { return manager_at({}); }
    // The master at the LID that the last sweep left in the local port.
    std::optional<Manager> master();
    Result<SubnetView> view();
    // Walks the whole subnet, for at most `limit`.
    SubnetMap discover(Duration limit);
    // The managers behind the ports that announce one, in order of succession.
    std::vector<Peer> managers_in(const Topology& topology);
    // Makes the first of the heirs that will take it the master, in the name of one that has gone.
    std::optional<Manager> hand_over(const Manager& from, const std::vector<Peer>& heirs);
    // Sends this manager back to discovery if it is the subnet's stranded heir.
    void wake_if_stranded(const std::string& guid, Duration limit);

  private:
    Fabric(Agent agent, std::string label, uint64_t sm_key)
        : agent_(std::move(agent)), label_(std::move(label)), sm_key_(sm_key) {}
    std::optional<Manager> manager_at(const Route& route, int lid = 0);
    Result<Payload> local_port_info();
    std::optional<Manager> manager_by_route_to(int lid);
    void ask_neighbour_about(SubnetView& view);
    bool command(const Manager& from, const Peer& to, uint32_t modifier);

    Agent agent_;
    std::string label_;
    uint64_t sm_key_;
};

// This host's ports, with the `smp_access` of each found out. sysfs does not show it.
std::vector<host::Port> read_ports_with_access(const Root& root);

// Code::unsupported for a port that may never send management packets, as a virtual function.
Result<SubnetView> view_subnet(const Root& root, const host::Port& port, Deadline deadline);

}  // namespace rdmactl::mad
