// Notices when a rail may have lost a setting of rdma.conf. It sleeps while there is none to keep.
#pragma once

#include "daemon/rdmactld/loop.hpp"

namespace rdmactl::daemon {

class Upkeep {
  public:
    Upkeep(sd_event* loop, std::function<void()> check);
    Upkeep(const Upkeep&) = delete;
    Upkeep& operator=(const Upkeep&) = delete;

  private:
    void follow_ledger();
    void on_network_event();
    void check_within(Duration time);

    sd_event* loop_;
    std::function<void()> check_;
    Fd inotify_;
    Fd netlink_;
    EventSource file_events_;
    EventSource network_events_;
    EventSource timer_;
    Deadline next_check_{0ms};
    Duration gap_ = 0ms;
    Deadline quiet_{0ms};  // until this no event brings a check
};

}  // namespace rdmactl::daemon
