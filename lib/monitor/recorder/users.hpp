// Who uses each adapter, and who did a moment ago: a fault may end a job before we can look.
#pragma once

#include "monitor/record/events.hpp"
#include "views/usage/users.hpp"

namespace rdmactl::monitor {

class RecentUsers {
  public:
    explicit RecentUsers(Root root) : root_(std::move(root)) {}

    // It opens RDMA netlink, which would load the stack, so call it only while there are devices.
    void refresh(double now_s);
    // Far cheaper. It is for containers, whose own device nodes tell us of no close.
    void notice_exits(double now_s);
    double refreshed_s() const { return refreshed_s_; }
    // Those who had not yet left the devices at that uptime.
    PortUsers of(const Strings& devices, double since_s) const;

  private:
    struct Use {
        std::optional<api::PortUser> user;  // absent for a process of our own
        std::optional<double> left_s;       // when it was first missed
    };

    Root root_;
    usage::UserNames names_;
    std::map<std::pair<std::string, pid_t>, Use> uses_;  // by device and task
    double refreshed_s_ = 0;
};

}  // namespace rdmactl::monitor
