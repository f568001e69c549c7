#include "host/routing.hpp"

#include <linux/fib_rules.h>

namespace rdmactl::host {
namespace {

// The last before the main table's, so that every rule of the administrator comes first.
constexpr uint32_t rail_rule_priority = 32765;
constexpr uint32_t max_rail_index = 100'000'000;
// A router may have a million.
constexpr size_t max_main_routes = 65536;

std::optional<uint32_t> index_of_table(uint32_t table) {
    const auto index = table - rail_table_of(0);
    return index < max_rail_index ? std::optional(index) : std::nullopt;
}

uint8_t family_of(const Ip& ip) {
    return ip.is_ipv4() ? AF_INET : AF_INET6;
}

// RTA_VIA has a family first, for an IPv4 route through an IPv6 gateway.
Ip gateway_in(const Attributes& attributes) {
    const auto via = attributes.bytes(RTA_VIA);
    return Ip::of(via.size() > sizeof(sa_family_t) ? via.subspan(sizeof(sa_family_t))
                                                   : attributes.bytes(RTA_GATEWAY));
}

class RoutingReader {
  public:
    Result<Routing> read() {
        TRY(dump_steadily(
            RTM_GETROUTE, sizeof(rtmsg), [this] { found_ = {}; },
            [this](const nlmsghdr* message) { take_route(message); }));
        const auto forget_rules = [this] {
            for (auto& [index, table] : found_.rail_tables) table.sources.clear();
        };
        TRY(dump_steadily(RTM_GETRULE, sizeof(fib_rule_hdr), forget_rules,
                          [this](const nlmsghdr* message) { take_rule(message); }));
        for (auto& [index, table] : found_.rail_tables) {
            std::ranges::sort(table.sources);
            std::ranges::sort(table.routes);
        }
        return std::move(found_);
    }

  private:
    void take_route(const nlmsghdr* message) {
        const auto& header = header_of<rtmsg>(message);
        if ((header.rtm_family != AF_INET && header.rtm_family != AF_INET6) ||
            (header.rtm_flags & RTM_F_CLONED) != 0)
            return;
        const auto attributes = Attributes::of(message, sizeof header);
        const auto any = *Ip::parse(header.rtm_family == AF_INET ? "0.0.0.0" : "::");
        MainRoute route{
            .destination = {header.rtm_dst_len == 0 ? any : Ip::of(attributes.bytes(RTA_DST)),
                            header.rtm_dst_len},
            .gateway = gateway_in(attributes),
            .metric = attributes.u32(RTA_PRIORITY)};
        for (const auto& metrics : attributes.nests(RTA_METRICS)) route.mtu = metrics.u32(RTAX_MTU);
        const auto table = attributes.u32(RTA_TABLE);
        if (const auto index = index_of_table(table)) {
            found_.rail_tables[*index].routes.push_back(
                {.destination = route.destination.text(),
                 .gateway = route.gateway.is_unspecified() ? "" : route.gateway.text(),
                 .is_onlink = (header.rtm_flags & RTNH_F_ONLINK) != 0,
                 .mtu = route.mtu,
                 .is_throw = header.rtm_type == RTN_THROW});
            return;
        }
        auto& list = table == RT_TABLE_MAIN ? found_.main : found_.other_defaults;
        if (header.rtm_type != RTN_UNICAST || header.rtm_src_len != 0 || header.rtm_tos != 0 ||
            (header.rtm_dst_len != 0 && (table != RT_TABLE_MAIN || list.size() >= max_main_routes)))
            return;
        if (attributes.has(RTA_OIF))
            list.emplace_back(route).netdev = name_at(attributes.u32(RTA_OIF));
        for (const auto* hop : next_hops(attributes)) {
            route.netdev = name_at(hop->rtnh_ifindex);
            route.gateway =
                gateway_in(Attributes(hop + 1, reinterpret_cast<const char*>(hop) + hop->rtnh_len));
            list.push_back(route);
        }
    }

    void take_rule(const nlmsghdr* message) {
        const auto attributes = Attributes::of(message, sizeof(fib_rule_hdr));
        if (const auto index = index_of_table(attributes.u32(FRA_TABLE));
            index && attributes.u32(FRA_PRIORITY) == rail_rule_priority && attributes.has(FRA_SRC))
            found_.rail_tables[*index].sources.push_back(Ip::of(attributes.bytes(FRA_SRC)).text());
    }

    const std::string& name_at(uint32_t index) {
        const auto [entry, is_new] = names_.try_emplace(index);
        if (is_new) entry->second = interface_name(index);
        return entry->second;
    }

    Routing found_;
    std::map<uint32_t, std::string> names_;
};

void put_address(nlmsghdr* request, uint16_t type, const Ip& ip) {
    mnl_attr_put(request, type, ip.own_bytes().size(), ip.own_bytes().data());
}

// systemd-networkd deletes every route and rule that is not its own, unless that is the kernel's.
constexpr uint8_t protocol_that_is_kept = RTPROT_KERNEL;

Result<> change_rule(int type, uint32_t index, const std::string& source) {
    const auto ip = Ip::parse(source).value_or(Ip{});
    auto done = send_change(type, type == RTM_NEWRULE ? NLM_F_CREATE | NLM_F_EXCL : 0,
                            [&](nlmsghdr* request) {
                                *static_cast<fib_rule_hdr*>(
                                    mnl_nlmsg_put_extra_header(request, sizeof(fib_rule_hdr))) = {
                                    .family = family_of(ip),
                                    .src_len = static_cast<uint8_t>(8 * ip.own_bytes().size()),
                                    .action = FR_ACT_TO_TBL};
                                put_address(request, FRA_SRC, ip);
                                mnl_attr_put_u32(request, FRA_TABLE, rail_table_of(index));
                                mnl_attr_put_u32(request, FRA_PRIORITY, rail_rule_priority);
                                if (type == RTM_NEWRULE)
                                    mnl_attr_put_u8(request, FRA_PROTOCOL, protocol_that_is_kept);
                            });
    if (!done) done.error().message += ", for the rule from " + source;
    return done;
}

void put_next_hop(nlmsghdr* request, uint32_t index, const RailRoute& route) {
    mnl_attr_put_u32(request, RTA_OIF, index);
    if (route.mtu != 0) {
        auto* const metrics = mnl_attr_nest_start(request, RTA_METRICS);
        mnl_attr_put_u32(request, RTAX_MTU, route.mtu);
        mnl_attr_nest_end(request, metrics);
    }
    const auto gateway = Ip::parse(route.gateway);
    if (!gateway) return;
    if (family_of(*gateway) == header_of<rtmsg>(request).rtm_family)
        return put_address(request, RTA_GATEWAY, *gateway);
    const struct {
        sa_family_t family;
        decltype(Ip::bytes) address;
    } via{AF_INET6, gateway->bytes};
    mnl_attr_put(request, RTA_VIA, sizeof via, &via);
}

Result<> change_route(int type, uint32_t index, const RailRoute& route) {
    const auto destination = Subnet::parse(route.destination).value_or(Subnet{});
    const bool adds = type == RTM_NEWROUTE;
    auto done = send_change(type, adds ? NLM_F_CREATE | NLM_F_REPLACE : 0, [&](nlmsghdr* request) {
        auto& header = *static_cast<rtmsg*>(mnl_nlmsg_put_extra_header(request, sizeof(rtmsg)));
        header.rtm_family = family_of(destination.address);
        header.rtm_dst_len = destination.prefix;
        header.rtm_scope = RT_SCOPE_NOWHERE;
        put_address(request, RTA_DST, destination.address);
        mnl_attr_put_u32(request, RTA_TABLE, rail_table_of(index));
        if (!adds) return;
        header.rtm_protocol = protocol_that_is_kept;
        header.rtm_type = route.is_throw ? RTN_THROW : RTN_UNICAST;
        header.rtm_scope =
            route.is_throw || !route.gateway.empty() ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK;
        header.rtm_flags = route.is_onlink ? RTNH_F_ONLINK : 0;
        if (!route.is_throw) put_next_hop(request, index, route);
    });
    if (!done) done.error().message += ", for the route to " + route.destination;
    return done;
}

}  // namespace

std::vector<rtnexthop*> next_hops(const Attributes& route) {
    std::vector<rtnexthop*> hops;
    for (auto rest = route.bytes(RTA_MULTIPATH); rest.size() >= sizeof(rtnexthop);) {
        auto* const hop = reinterpret_cast<rtnexthop*>(const_cast<uint8_t*>(rest.data()));
        if (hop->rtnh_len < sizeof *hop || hop->rtnh_len > rest.size()) break;
        hops.push_back(hop);
        rest = rest.subspan(std::min<size_t>(RTNH_ALIGN(hop->rtnh_len), rest.size()));
    }
    return hops;
}

Result<Routing> read_routing() {
    return RoutingReader().read();
}

Strings default_interfaces(const Routing& routing, const Strings& in_vrfs) {
    auto defaults = routing.main;
    std::erase_if(defaults, [](const MainRoute& route) { return route.destination.prefix != 0; });
    if (defaults.empty())
        std::ranges::copy_if(
            routing.other_defaults, std::back_inserter(defaults),
            [&in_vrfs](const MainRoute& route) { return contains(in_vrfs, route.netdev); });
    Strings names;
    for (const auto& family :
         grouped(defaults, [](auto& route) { return route.destination.address.is_ipv4(); }))
        for (const auto& route : family)
            if (route.metric == std::ranges::min(family, {}, &MainRoute::metric).metric)
                add_new(names, route.netdev);
    return names;
}

// In an order in which traffic that has a way keeps one.
Result<> write_rail_table(uint32_t index, const RailTable& wanted) {
    if (index >= max_rail_index)
        return fail(Code::unsupported, "the interface's index is too high");
    const auto now = TRY(read_routing()).rail_tables[index];
    for (const auto& source : now.sources)
        if (!contains(wanted.sources, source)) TRY(change_rule(RTM_DELRULE, index, source));
    // The kernel looks for a gateway among the routes that it has.
    for (const bool has_gateway : {false, true})
        for (const auto& route : wanted.routes)
            if (route.gateway.empty() != has_gateway && !contains(now.routes, route))
                TRY(change_route(RTM_NEWROUTE, index, route));
    for (const auto& route : now.routes)
        if (std::ranges::count(wanted.routes, route.destination, &RailRoute::destination) == 0)
            TRY(change_route(RTM_DELROUTE, index, route));
    for (const auto& source : wanted.sources)
        if (!contains(now.sources, source)) TRY(change_rule(RTM_NEWRULE, index, source));
    return {};
}

}  // namespace rdmactl::host
