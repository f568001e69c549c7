#include "probe/local/evidence.hpp"

#include <net/if.h>

#include <algorithm>

namespace rdmactl::probe {
namespace {

// The kernel answers reads of hw_counters from a cache for 10 ms, rounded up to its tick.
constexpr Duration counter_lifespan = 20ms;

// The kernel goes by the higher of an interface's value and that of `all`. This gives the sysctl
// that decides, if it has the wanted value.
std::string sysctl_with(const std::string& netdev, std::string_view name, int wanted) {
    const auto path = [name](std::string_view scope) {
        return strf("net/ipv4/conf/{}/{}", scope, name);
    };
    const auto value = [&path](std::string_view scope) {
        return parse_int<int>(Root{}.attribute("/proc/sys/" + path(scope))).value_or(0);
    };
    const std::string scope = value("all") > value(netdev) ? "all" : netdev;
    return value(scope) == wanted ? path(scope) : "";
}

// Reading the rules takes CAP_NET_ADMIN, but each chain pins its module.
bool has_firewall_rules() {
    return std::ranges::any_of(Strings{"nf_tables", "ip_tables", "arp_tables"}, [](auto& module) {
        return parse_int<int>(Root{}.attribute(strf("/sys/module/{}/refcnt", module))) > 0;
    });
}

void note_neighbour(const std::string& netdev, const host::Ip& other, Evidence& evidence) {
    const auto table = host::read_neighbours(netdev);
    const auto entry = std::ranges::find(table, other, &host::Neighbour::address);
    if (entry == table.end()) return;
    evidence.neighbour = entry->mac;
    evidence.neighbour_is_static = entry->is_static;
    evidence.neighbour_is_proxy =
        std::ranges::count_if(table, [&](const host::Neighbour& one) {
            return one.mac == entry->mac && one.address.is_ipv4() == other.is_ipv4();
        }) > 2;
}

void note_mac_addresses(const std::string& netdev, Evidence& evidence) {
    constexpr size_t max_interfaces = 256;
    const Root root;
    const auto mac_of = [&root](const std::string& name) {
        return host::without_ipoib_flags(root.attribute(strf("/sys/class/net/{}/address", name)));
    };
    evidence.mac = mac_of(netdev);
    for (const auto& name : root.list("/sys/class/net"))
        if (auto mac = mac_of(name); !mac.empty() && mac != evidence.mac &&
                                     evidence.other_interfaces.size() < max_interfaces)
            evidence.other_interfaces[name] = std::move(mac);
}

void note_routes(const Address& own, const host::Ip& other, Evidence& evidence) {
    constexpr int never_answer = 8;
    evidence.has_route = host::find_route(own.ip(), other, own.netdev).has_value();
    const auto route = host::find_route(own.ip(), other).value_or(host::Route{});
    evidence.routed_by = route.netdev;
    evidence.route_mtu = route.mtu;
    if (!route.gateway.is_unspecified()) evidence.gateway = route.gateway.text();
    if (const auto unbound = host::find_route({}, other))
        std::tie(evidence.unbound_by, evidence.unbound_source) =
            std::pair(unbound->netdev, unbound->source.text());
    evidence.refuses_input = !host::accepts_packets(other, own.ip(), own.netdev);
    if (!other.is_ipv4()) return;
    for (const char* const name : {"arp_filter", "rp_filter"})
        if (!sysctl_with(own.netdev, name, 1).empty()) evidence.strict_filter = name;
    evidence.ignores_arp = sysctl_with(own.netdev, "arp_ignore", never_answer);
}

}  // namespace

CounterWatch::CounterWatch(const PortAdvert& advert)
    : port_{.device = advert.device, .port = advert.port},
      before_(host::read_counters(Root{}, port_)),
      fresh_(counter_lifespan) {}

host::Counters CounterWatch::changes() const {
    fresh_.pause(counter_lifespan);
    return host::counter_rises(before_, host::read_counters(Root{}, port_));
}

std::optional<QueueWatch> QueueWatch::for_rdma_of(const PortAdvert& port) {
    return port.software ? std::optional(QueueWatch{}) : std::nullopt;
}

std::optional<StuckQueue> QueueWatch::stuck_on(const Strings& netdevs) const {
    for (const auto& now : host::read_qdiscs()) {
        const auto then = std::ranges::find_if(before, [&now](const host::Qdisc& one) {
            return one.netdev == now.netdev && one.handle == now.handle;
        });
        if (then != before.end() && contains(netdevs, now.netdev) &&
            (now.drops != then->drops || now.queued > 0))
            return StuckQueue{now.netdev, now.kind, now.drops - then->drops, now.queued};
    }
    return std::nullopt;
}

void investigate(const PortAdvert& advert, const Address& own, const host::Ip& other,
                 Evidence& evidence, const std::optional<QueueWatch>& queues) {
    const auto now = list_ports();
    const auto port = std::ranges::find(now.ports, advert.label(), &PortAdvert::label);
    if (port == now.ports.end()) {
        evidence.problems = {error_finding(Code::no_device,
                                           strf("{} went away during the probe", advert.label()),
                                           "rdmactl status")};
        return;
    }
    // A port without a routable address may have been tried by its link-local one on purpose.
    if (port->problems != advert.problems || !has_code(port->problems, Code::no_address))
        evidence.problems = port->problems;
    if (own.netdev.empty()) return;  // an InfiniBand GID
    if (queues) evidence.queue = queues->stuck_on({own.netdev, advert.netdev});
    evidence.has_firewall = has_firewall_rules();
    const auto flags = Root{}.attribute(strf("/sys/class/net/{}/flags", own.netdev));
    evidence.arp_is_off = (parse_int<unsigned>(flags, 16).value_or(0) & IFF_NOARP) != 0;
    note_mac_addresses(own.netdev, evidence);
    note_neighbour(own.netdev, other, evidence);
    if (other.is_link_local()) return;  // such an address has its interface for a route
    for (const auto& [netdev, subnet, is_static] :
         host::read_addresses().value_or(std::vector<host::InterfaceAddress>{}))
        if (subnet.address == other) evidence.holder = netdev;
    if (own.ip() != other) return note_routes(own, other, evidence);
    evidence.refuses_input = !host::find_route({}, other).value_or(host::Route{}).is_local;
}

}  // namespace rdmactl::probe
