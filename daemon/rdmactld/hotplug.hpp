// Reconciles the started stack when udev announces a network interface or an adapter.
#pragma once

#include <systemd/sd-device.h>

#include "daemon/rdmactld/workers.hpp"
#include "stack/changes.hpp"

namespace rdmactl::daemon {

class Hotplug {
  public:
    Hotplug(sd_event* loop, Workers& workers);
    Hotplug(const Hotplug&) = delete;
    Hotplug& operator=(const Hotplug&) = delete;

  private:
    static int on_event(sd_device_monitor* monitor, sd_device* device, void* self) noexcept;
    void schedule();
    void reconcile();

    sd_event* loop_;
    Workers& workers_;
    Owned<sd_device_monitor, sd_device_monitor_unref> monitor_;
    Source timer_;
    bool running_ = false;
    stack::Arrivals pending_;
};

}  // namespace rdmactl::daemon
