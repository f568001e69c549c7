#include "daemon/rdmactld/upkeep.hpp"

#include <linux/rtnetlink.h>
#include <sys/epoll.h>
#include <sys/inotify.h>

#include "health/setup/ledger.hpp"
#include "host/netlink.hpp"

namespace rdmactl::daemon {
namespace {

// For what the kernel does not announce: configfs, most sysctls, and the firmware's own changes.
constexpr Duration check_interval = 60s;
// A container host changes its routes all day, so checks that follow each other get further apart.
constexpr Duration gap_step = 500ms;
constexpr Duration longest_gap = 5s;

void discard_input(const Fd& fd) {
    constexpr int max_reads = 256;
    std::array<char, 4096> buffer{};
    for (int reads = 0; reads < max_reads; ++reads)
        if (read(fd.get(), buffer.data(), buffer.size()) < 0 && errno != ENOBUFS) break;
}

}  // namespace

Upkeep::Upkeep(sd_event* loop, std::function<void()> check)
    : loop_(loop), check_(std::move(check)), inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    inotify_add_watch(inotify_.get(), parent_of(health::ledger_file).c_str(),
                      IN_MOVED_TO | IN_DELETE);
    if (inotify_)
        file_events_ = EventSource::io(loop_, inotify_.get(), EPOLLIN, [this] {
            discard_input(inotify_);
            follow_ledger();
        });
    follow_ledger();
}

void Upkeep::follow_ledger() {
    if (!Root{}.exists(health::ledger_file)) {
        timer_ = {};
        network_events_ = {};
        netlink_.reset();
        return;
    }
    if (timer_) return;
    netlink_ =
        host::subscribe_to_routing({RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR,
                                    RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV4_RULE,
                                    RTNLGRP_IPV6_RULE, RTNLGRP_DCB, RTNLGRP_IPV4_NETCONF});
    if (netlink_)
        network_events_ =
            EventSource::io(loop_, netlink_.get(), EPOLLIN, [this] { on_network_event(); });
    check_within(0ms);
}

void Upkeep::on_network_event() {
    discard_input(netlink_);
    if (next_check_.left() > quiet_.left()) check_within(quiet_.left());
}

void Upkeep::check_within(Duration time) {
    next_check_ = Deadline(time);
    timer_ =
        EventSource::timer(loop_, time, [this, is_in_a_row = time > 0ms && time < check_interval] {
            gap_ = is_in_a_row ? std::min(gap_ + gap_step, longest_gap) : gap_step;
            quiet_ = Deadline(gap_);
            check_within(check_interval);
            check_();
        });
}

}  // namespace rdmactl::daemon
