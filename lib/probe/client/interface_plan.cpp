#include "probe/client/interface_plan.hpp"

#include <algorithm>

#include "probe/client/diagnosis.hpp"

namespace rdmactl::probe {
namespace {

using api::InterfaceStep;
using host::PortInterface;
using host::PortInterfaces;

bool is_infiniband(const Side& side) {
    return side.port.transport == host::Transport::infiniband;
}

// 0.2.0 tells only of the address that is probed, or of the port's own IPoIB interface.
PortInterfaces interfaces_told_by(const Side& side) {
    if (side.port.interfaces) {
        auto holders = *side.port.interfaces;
        // A member stays only if the addresses have not moved to its master.
        std::erase_if(holders, [&side](const PortInterface& one) {
            const Side master{side.port, {.netdev = one.master}};
            return one.is_member &&
                   (one.addresses.empty() || !master.interface().addresses.empty());
        });
        return holders;
    }
    const auto address = side.rdma_cm_address("");
    if (!address) return {};
    PortInterface only{.name = address->netdev,
                       .up = true,
                       .carrier = true,
                       .addresses = {strf("{}/{}", address->text, address->prefix)}};
    if (is_infiniband(side) && !side.port.pkeys.empty()) only.pkey = side.port.pkeys.front();
    return {only};
}

// The port's P_Key in that partition, or 0.
uint16_t membership(const PortAdvert& port, int partition) {
    uint16_t best = 0;
    for (const uint16_t pkey : port.pkeys)
        if ((pkey & partition_bits) == partition) best = std::max(best, pkey);
    return best;
}

std::string network_title(const PortInterface& interface) {
    if (interface.pkey) return host::partition_title(*interface.pkey);
    return interface.vlan ? strf("VLAN {}", *interface.vlan) : "the untagged network";
}

bool are_near(const Address& a, const Address& b) {
    return a.subnet().contains(b.ip()) || b.subnet().contains(a.ip());
}

bool share_subnet(const PortInterface& a, const PortInterface& b) {
    for (const auto& from : ip_addresses(a))
        for (const auto& to : ip_addresses(b))
            if (are_near(from, to)) return true;
    return false;
}

// Each interface of these ports that could answer `other` in its subnet.
std::vector<Side> counterparts_among(const std::vector<PortAdvert>& ports,
                                     const PortInterface& other) {
    std::vector<Side> found;
    for (const auto& port : ports)
        for (const auto& one : port.interfaces.value_or(PortInterfaces{}))
            if (port.is_usable() && !one.is_standby && one.partition() == other.partition() &&
                share_subnet(one, other))
                found.push_back({port, {.netdev = one.name}});
    return found;
}

// Where a host has its address for `other`, if it has no fewer in that subnet than the other host.
std::optional<Side> on_another_port(const std::vector<PortAdvert>& ports,
                                    const PortInterface& other,
                                    const std::vector<PortAdvert>& ports_of_other) {
    const auto found = counterparts_among(ports, other);
    if (found.empty() || found.size() < counterparts_among(ports_of_other, other).size())
        return std::nullopt;
    return found[0];
}

// One end of a pair of interfaces. That end may lack its own.
struct InterfaceEnd {
    const Side& side;
    const PortInterface* interface;
    Where where;

    bool has_address() const { return interface != nullptr && !interface->addresses.empty(); }
    bool is_in_use() const { return has_address() && !interface->is_standby; }
    Finding blame(Code code, std::string message, Remedy remedy, Severity severity = {}) const {
        return {code, severity, where, std::move(message), std::move(remedy), side.port.label()};
    }
};

// Hosts may well be in different VLANs and partitions, so a missing child is only a warning.
Finding absent_interface(const InterfaceEnd& end, const PortInterface& other, bool is_named) {
    const auto message =
        strf("{} has no {}interface in {}, where the other host has {}", end.side.port.label(),
             other.pkey ? "IPoIB " : "", network_title(other), other.addresses[0]);
    if (other.pkey && end.side.port.lacks_ipoib_module)
        return end.blame(Code::ipoib_down, "ib_ipoib is not loaded, so " + message,
                         "Set IPOIB_LOAD=yes, run `rdmactl reload`, and give it an address.");
    if (other.pkey && interfaces_told_by(end.side).empty())
        return end.blame(Code::ipoib_down, message,
                         "Look for it in other network namespaces, and read `journalctl -k`.");
    return end.blame(other.pkey ? Code::ipoib_down : Code::no_address, message,
                     "If the hosts are to meet there, add the interface and give it an address.",
                     is_named ? Severity::error : Severity::warning);
}

std::optional<Finding> link_fault(const InterfaceEnd& end, const PortInterface& other) {
    const auto& own = *end.interface;
    const auto& port = end.side.port;
    if (own.pkey && membership(port, own.partition()) == 0)
        return end.blame(Code::pkey_mismatch,
                         strf("{} is in {}, of which {} is no member", own.name, network_title(own),
                              port.label()),
                         "Add the port to that partition in the subnet manager's partitions.conf.");
    if (own.is_member)
        return end.blame(
            Code::netdev_enslaved,
            strf("{} has an address, but is under {}, which takes its packets", own.name,
                 own.master),
            strf("Move the address to {1}, or take {0} out of {1}.", own.name, own.master));
    const auto code = own.pkey ? Code::ipoib_down : Code::port_down;
    const auto why_needed =
        own.addresses.empty() ? strf(", and the other host has {} there", other.addresses[0]) : "";
    if (!own.up) {
        const auto command = strf("ip link set {} up", shell_quote(own.name));
        return end.blame(code, strf("{} is switched off{}", own.name, why_needed),
                         own.addresses.empty() ? strf("Run `{}`, and give it an address.", command)
                                               : fix_until_reboot(command));
    }
    if (own.carrier) return std::nullopt;
    return end.blame(code, strf("{} has no carrier{}", own.name, why_needed),
                     "Run `rdmactl doctor` on that host, which looks for the reason.");
}

class InterfacePlanner {
  public:
    InterfacePlanner(const Pairing& pairing, const HostPorts& all, const api::ProbeRequest& request,
                     const HasRoute& has_route)
        : pairing_(pairing), all_(all), request_(request), has_route_(has_route) {}

    std::vector<InterfacePlan> plan() {
        const auto ours = wanted(pairing_.local);
        auto theirs = wanted(pairing_.peer);
        std::vector<const PortInterface*> partners(ours.size());
        // A common subnet comes first, for a switch may carry a VLAN untagged to one of the hosts.
        for (const bool by_subnet : {true, false})
            for (size_t i = 0; i < ours.size(); ++i)
                for (const auto& other : theirs)
                    if (partners[i] == nullptr && !contains(partners, &other) &&
                        ours[i].partition() == other.partition() &&
                        (by_subnet ? share_subnet(ours[i], other) || are_probed(ours[i], other)
                                   : ours[i].vlan == other.vlan))
                        partners[i] = &other;
        for (size_t i = 0; i < ours.size(); ++i) add(&ours[i], partners[i]);
        for (const auto& other : theirs)
            if (!contains(partners, &other)) add(nullptr, &other);
        if (plans_.empty()) add_nothing_to_try();
        return plans_;
    }

  private:
    PortInterfaces wanted(const Side& side) const {
        auto interfaces = interfaces_told_by(side);
        if (request_.pkey)
            std::erase_if(interfaces, [this](const PortInterface& one) {
                return one.partition() != (*request_.pkey & partition_bits);
            });
        return interfaces;
    }

    bool are_probed(const PortInterface& ours, const PortInterface& theirs) const {
        return ours.name == pairing_.local.address.netdev &&
               theirs.name == pairing_.peer.address.netdev;
    }

    void add_nothing_to_try() {
        auto& path = plans_.emplace_back().path;
        path.netdev = pairing_.local.port.label();
        path.untried = "an end has no IP address there";
        if (request_.pkey)
            path.findings = {
                on_path(Code::ipoib_down,
                        strf("rdma_cm cannot use {}, for neither end has an IPoIB address there",
                             host::partition_title(*request_.pkey)),
                        "Give both an IPoIB interface with that P_Key, and an address.")};
    }

    void add(const PortInterface* ours, const PortInterface* theirs) {
        const InterfaceEnd local{pairing_.local, ours, Where::local};
        const InterfaceEnd peer{pairing_.peer, theirs, Where::peer};
        if (!local.has_address() && !peer.has_address()) return;
        if (local.is_in_use() && !peer.is_in_use())
            if (const auto side = on_another_port(all_.peer, *ours, all_.local)) {
                const auto interface = side->interface();
                return add_pair(local, {*side, &interface, Where::peer});
            }
        // That port's own path tries it.
        if (peer.is_in_use() && !local.has_address() &&
            on_another_port(all_.local, *theirs, all_.peer))
            return plans_.push_back(
                {{.netdev = ours != nullptr ? ours->name : pairing_.local.port.label(),
                  .untried = "another port has this host's address"}});
        add_pair(local, peer);
    }

    void add_pair(const InterfaceEnd& local, const InterfaceEnd& peer) {
        const auto* const ours = local.interface;
        const auto* const theirs = peer.interface;
        InterfacePlan plan{{.netdev = ours != nullptr ? ours->name : "",
                            .peer_netdev = theirs != nullptr ? theirs->name : ""}};
        if (!passes_link(local, peer, plan.path) || !has_addresses(local, peer, plan.path))
            return plans_.push_back(std::move(plan));
        if (ours->mode && theirs->mode && ours->mode != theirs->mode)
            plan.path.findings = {different_modes(*ours, *theirs)};
        const auto pairs = address_pairs(*ours, *theirs);
        if (pairs.empty() &&
            std::max(ours->addresses.size(), theirs->addresses.size()) >= max_told_addresses) {
            plan.path.untried = "an end has too many addresses to tell";
            return plans_.push_back(std::move(plan));
        }
        if (pairs.empty()) {
            plan.path.findings.push_back(on_path(
                Code::no_address,
                strf("{} has {} and the peer's {} has {}, with no common subnet and no route",
                     ours->name, join(ours->addresses), theirs->name, join(theirs->addresses)),
                "Give both an address in one subnet, or a route to each other."));
            return plans_.push_back(std::move(plan));
        }
        plan.path.step = InterfaceStep::route;
        for (const auto& [from, to] : pairs) {
            plan.path.peer_address = to.text;
            plans_.push_back({plan.path, {local.side.port, from}, {peer.side.port, to}});
            plan.path.findings.clear();
        }
    }

    bool passes_link(const InterfaceEnd& local, const InterfaceEnd& peer,
                     api::InterfacePath& path) const {
        if (local.interface == nullptr) return note_absence(local, *peer.interface, path);
        if (peer.interface == nullptr) return note_absence(peer, *local.interface, path);
        if (local.interface->is_standby || peer.interface->is_standby) {
            path.untried = "a bond sends through another port at present";
            return false;
        }
        for (const auto& fault :
             {link_fault(local, *peer.interface), link_fault(peer, *local.interface)})
            if (fault && !request_.loopback)
                path.findings.push_back(*fault);
            else if (fault)
                path.untried = "it has no link";
        if (!path.findings.empty() || !path.untried.empty()) return false;

        const int partition = local.interface->partition();
        if (partition == 0 || (membership(local.side.port, partition) |
                               membership(peer.side.port, partition)) > partition_bits)
            return true;
        path.untried = "two limited members cannot reach each other";
        if (!request_.loopback)
            path.findings = {
                {Code::pkey_mismatch, request_.pkey ? Severity::error : Severity::warning,
                 Where::path,
                 strf("both ports are limited members of {}, so {} cannot reach {}",
                      host::partition_title(partition), local.interface->name,
                      peer.interface->name),
                 "If they are to meet there, make one a full member in partitions.conf."}};
        return false;
    }

    // Always false, as the step has not passed.
    bool note_absence(const InterfaceEnd& end, const PortInterface& other,
                      api::InterfacePath& path) const {
        if (!end.side.port.interfaces || end.side.port.interfaces->size() >= max_told_interfaces) {
            path.untried = strf("the interfaces of {} are not all known", end.side.port.label());
            if (request_.pkey)
                path.findings = {end.blame(Code::unknown, "rdma_cm was not tried: " + path.untried,
                                           "Install the same release of rdmactl on both hosts.",
                                           Severity::warning)};
        } else if (other.pkey && membership(end.side.port, other.partition()) == 0) {
            path.untried = strf("only one end is in {}", network_title(other));
        } else if (other.is_standby) {
            path.untried = "a bond sends through another port at present";
        } else {
            path.findings = {absent_interface(end, other, request_.pkey.has_value())};
        }
        return false;
    }

    static bool has_addresses(const InterfaceEnd& local, const InterfaceEnd& peer,
                              api::InterfacePath& path) {
        path.step = InterfaceStep::address;
        if (local.has_address() && peer.has_address()) return true;
        const auto& end = local.has_address() ? peer : local;
        const auto& own = *end.interface;
        const auto& other = *(local.has_address() ? local : peer).interface;
        // Beside the VLAN that RDMA uses, the untagged network is often for something else.
        path.findings = {end.blame(
            Code::no_address,
            strf("{} has no IP address, and the other host has {} in {}", own.name,
                 other.addresses[0], network_title(other)),
            strf("Give it one: ip address add ADDRESS/PREFIX dev {}", shell_quote(own.name)),
            own.pkey || own.vlan ? Severity::error : Severity::warning)};
        return false;
    }

    static Finding different_modes(const PortInterface& ours, const PortInterface& theirs) {
        return {Code::ipoib_mode, Severity::warning, Where::path,
                strf("{} is in {} mode and the peer's {} in {} mode, so their MTUs may differ and "
                     "large datagrams be lost",
                     ours.name, name_of(*ours.mode), theirs.name, name_of(*theirs.mode)),
                "Give all IPoIB interfaces of a partition the same mode."};
    }

    // The best pair of each family. Those of the probe have passed verbs traffic, and come first.
    std::vector<std::pair<Address, Address>> address_pairs(const PortInterface& ours,
                                                           const PortInterface& theirs) const {
        std::vector<std::pair<Address, Address>> pairs;
        const auto offer = [&pairs](const Address& from, const Address& to) {
            const auto is_alike = [&from](const auto& pair) {
                return pair.first.ip().is_ipv4() == from.ip().is_ipv4();
            };
            if (from.ip().is_ipv4() == to.ip().is_ipv4() && std::ranges::none_of(pairs, is_alike))
                pairs.emplace_back(from, to);
        };
        if (are_probed(ours, theirs)) offer(pairing_.local.address, pairing_.peer.address);
        // An address that both have is the fault of one, and proves nothing if the two have others.
        for (const auto& from : ip_addresses(ours))
            for (const auto& to : ip_addresses(theirs))
                if (are_near(from, to) && (from.text == to.text) == request_.loopback)
                    offer(from, to);
        if (!pairs.empty()) return pairs;
        for (const auto& from : ip_addresses(ours))
            for (const auto& to : ip_addresses(theirs))
                if (from.text == to.text || has_route_(from, to)) offer(from, to);
        return pairs;
    }

    const Pairing& pairing_;
    const HostPorts& all_;
    const api::ProbeRequest& request_;
    const HasRoute& has_route_;
    std::vector<InterfacePlan> plans_;
};

}  // namespace

std::vector<InterfacePlan> plan_interfaces(const Pairing& pairing, const HostPorts& all,
                                           const api::ProbeRequest& request,
                                           const HasRoute& has_route) {
    return InterfacePlanner(pairing, all, request, has_route).plan();
}

}  // namespace rdmactl::probe
