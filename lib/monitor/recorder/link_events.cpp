#include "monitor/recorder/link_events.hpp"

#include <net/if.h>
// After the C library's, whose names it would otherwise repeat.
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "host/netlink.hpp"
#include "host/network.hpp"

namespace rdmactl::monitor {
namespace {

std::optional<LinkEvent> link_event_in(const nlmsghdr* message) {
    const auto type = message->nlmsg_type;
    if (type == RTM_NEWADDR || type == RTM_DELADDR) {
        // An interface that has gone has its own announcement.
        auto name = host::interface_name(host::header_of<ifaddrmsg>(message).ifa_index);
        return name.empty() ? std::nullopt : std::optional(LinkEvent{std::move(name)});
    }
    if (type != RTM_NEWLINK && type != RTM_DELLINK) return std::nullopt;
    const auto& link = host::header_of<ifinfomsg>(message);
    if (link.ifi_family != AF_UNSPEC) return std::nullopt;  // a bridge's news of its port
    const auto attributes = host::Attributes::of(message, sizeof link);
    LinkEvent event{.netdev = attributes.text(IFLA_IFNAME),
                    .carrier = type == RTM_NEWLINK && (link.ifi_flags & IFF_LOWER_UP) != 0,
                    .has_left = type == RTM_DELLINK};
    if (attributes.has(IFLA_LINK) && !attributes.has(IFLA_LINK_NETNSID))
        event.parent = host::interface_name(attributes.u32(IFLA_LINK));
    if (attributes.has(IFLA_CARRIER_DOWN_COUNT))
        event.lost_carriers = attributes.u32(IFLA_CARRIER_DOWN_COUNT);
    return event;
}

}  // namespace

LinkEvents::LinkEvents()
    : socket_(
          host::subscribe_to_routing({RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR})) {}

std::vector<LinkEvent> LinkEvents::take() const {
    constexpr int max_reads = 256;
    std::vector<LinkEvent> events;
    std::vector<char> buffer(size_t{32} << 10);
    for (int reads = 0; reads < max_reads; ++reads) {
        auto size = static_cast<int>(recv(socket_.get(), buffer.data(), buffer.size(), 0));
        if (size < 0 && errno != ENOBUFS) break;
        if (size < 0) events.emplace_back();
        for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer.data());
             mnl_nlmsg_ok(message, size); message = mnl_nlmsg_next(message, &size))
            if (auto event = link_event_in(message)) events.push_back(std::move(*event));
    }
    return events;
}

}  // namespace rdmactl::monitor
