// Reconciles the started stack when udev announces a network interface or an adapter.
#pragma once

#include <libudev.h>

#include "daemon/rdmactld/workers.hpp"
#include "stack/changes.hpp"

namespace rdmactl::daemon {

class Hotplug {
  public:
    Hotplug(sd_event* loop, Workers& workers);
    Hotplug(const Hotplug&) = delete;
    Hotplug& operator=(const Hotplug&) = delete;

  private:
    void on_event();
    void schedule();
    void reconcile();

    sd_event* loop_;
    Workers& workers_;
    Owned<udev, udev_unref> udev_;
    Owned<udev_monitor, udev_monitor_unref> monitor_;
    EventSource events_;
    EventSource timer_;
    bool running_ = false;
    stack::Arrivals pending_;
};

}  // namespace rdmactl::daemon
