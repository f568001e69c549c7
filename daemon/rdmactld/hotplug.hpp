// Reconciles the started stack when udev announces a network interface or an adapter.
#pragma once

#include <libudev.h>

#include "daemon/rdmactld/workers.hpp"
#include "stack/changes.hpp"

namespace rdmactl::daemon {

class Hotplug {
  public:
    // It also calls back at any news of an RDMA device, its removal included.
    Hotplug(sd_event* loop, Workers& workers, std::function<void()> on_rdma_event);
    Hotplug(const Hotplug&) = delete;
    Hotplug& operator=(const Hotplug&) = delete;

    // For news that does not come from udev.
    void request(const stack::Arrivals& arrivals);

  private:
    void on_event();
    void schedule();
    void reconcile();

    sd_event* loop_;
    Workers& workers_;
    std::function<void()> on_rdma_event_;
    Owned<udev, udev_unref> udev_;
    Owned<udev_monitor, udev_monitor_unref> monitor_;
    EventSource events_;
    EventSource timer_;
    bool running_ = false;
    stack::Arrivals pending_;
};

}  // namespace rdmactl::daemon
