// What the fabric itself says about its subnet managers. Neither a port's state nor the SA can
// tell: both outlive a dead master.
#pragma once

#include <set>

#include "api/sm.hpp"
#include "sm/smp.hpp"

namespace rdmactl::sm {

struct LocalPort {
    bool has_link = false;
    bool active = false;
    bool has_manager = false;  // some process holds the port's issm device
    int lid = 0;
    int sm_lid = 0;

    bool last_swept_from_here() const { return lid != 0 && sm_lid == lid; }
};

struct Peer {
    api::Manager manager;
    Route route;
};

struct Survey {
    std::vector<Peer> peers;      // a master first, then in order of succession
    std::set<std::string> ports;  // the GUID of every port that was reached
    bool complete = true;

    const api::Manager* master() const;
};

class Fabric {
  public:
    // The keys come from the site's opensm.conf.
    static Result<Fabric> open(const Root& root, const host::Port& port, Deadline deadline);

    Result<LocalPort> local_port();
    std::optional<api::Manager> local_manager() { return manager_at({}); }
    // The master at the LID that the last sweep left in the local port.
    std::optional<api::Manager> master();
    // Walks the whole subnet, for at most `limit`.
    Survey survey(Duration limit);
    // Makes the first of the heirs that will take it the master, in the name of one that has gone.
    std::optional<api::Manager> hand_over(const api::Manager& from, const std::vector<Peer>& heirs);

  private:
    Fabric(Agent agent, std::string label, uint64_t sm_key)
        : agent_(std::move(agent)), label_(std::move(label)), sm_key_(sm_key) {}
    std::optional<api::Manager> manager_at(const Route& route, int lid = 0);
    bool command(const api::Manager& from, const Peer& to, uint32_t modifier);

    Agent agent_;
    std::string label_;
    uint64_t sm_key_;
};

}  // namespace rdmactl::sm
