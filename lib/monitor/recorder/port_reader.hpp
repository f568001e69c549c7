// The recorder's reads of one port. Each may hang in the adapter's firmware. They go through sysfs:
// the events of a verbs device would need it open, which keeps its modules from being unloaded.
#pragma once

#include "host/firmware.hpp"
#include "monitor/recorder/tracker.hpp"

namespace rdmactl::monitor {

// While any adapter is silent, ethtool may wait for the lock that its driver holds.
enum class Ethtool { ask, avoid };

class PortReader {
  public:
    PortReader(Root root, host::Port port);

    const host::Port& port() const { return port_; }
    void go_on_from(const PortReader& earlier) { packets_sent_ = earlier.packets_sent_; }
    // Whether somebody has waited for its firmware for so long that it counts as silent.
    bool is_silent() const;

    // These two give nothing while another read is pending, and the first when the device has gone.
    std::optional<bool> is_active() const;
    // Whether it has sent more than management packets since the last call.
    std::optional<bool> has_carried_traffic();
    host::Counters read_counters(Ethtool ethtool) const;
    // Each P_Key is a question to the firmware. Unless the whole table is asked for, it stops at
    // the first empty place after the `known` ones, which is where a manager puts the next.
    std::optional<Membership> read_membership(const std::optional<Membership>& known,
                                              bool whole_table) const;

  private:
    Root root_;
    host::Port port_;
    host::DevicePoller poller_;
    Fd state_;
    std::optional<std::vector<Fd>> sent_counters_;
    std::optional<uint64_t> packets_sent_;
};

}  // namespace rdmactl::monitor
