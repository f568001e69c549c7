#include "probe/client/pairing.hpp"

#include <algorithm>
#include <set>

namespace rdmactl::probe {
namespace {

using host::Transport;

// A port that the peer ignores pairs only with an ignored local port, which -d has chosen.
bool may_pair(const PortAdvert& local, const PortAdvert& peer) {
    return local.transport == peer.transport && (local.ignored || !peer.ignored);
}

// The position of a port among its host's ports of the same kind.
size_t ordinal(const std::vector<PortAdvert>& ports, size_t index) {
    const auto& port = ports[index];
    size_t before = 0;
    for (size_t i = 0; i < index; ++i)
        before += ports[i].transport == port.transport && ports[i].ignored == port.ignored ? 1 : 0;
    return before;
}

bool share_a_subnet(const PortAdvert& a, const PortAdvert& b) {
    if (!may_pair(a, b) || a.transport == Transport::infiniband) return false;
    for (const auto& ours : a.addresses)
        for (const auto& theirs : b.addresses)
            if (!ours.ip().is_link_local() && ours.subnet().contains(theirs.ip())) return true;
    return false;
}

std::string list_addresses(const PortAdvert& port) {
    Strings texts;
    for (const auto& address : port.addresses)
        if (port.can_send_from(address) && !contains(texts, address.text))
            texts.push_back(address.text);
    return strf("{} has {}", port.label(), texts.empty() ? "none" : join(texts));
}

class PortMatcher {
  public:
    PortMatcher(const std::vector<PortAdvert>& local, const std::vector<PortAdvert>& peer,
                const api::ProbeRequest& request, const HasRoute& has_route,
                const host::Ip& dialled)
        : local_(local), peer_(peer), request_(request), has_route_(has_route), dialled_(dialled) {}

    PortPairing match(const Strings& chosen) {
        const auto candidates = all_candidates();
        PortPairing pairs;
        Findings idle;
        for (size_t i = 0; i < local_.size(); ++i) {
            const auto& port = local_[i];
            if (!contains(chosen, port.label())) continue;
            if (candidates[i].empty() && !expects_partner(port) && leaves_a_rail_unreached(i))
                append(pairs.findings, as_warnings(port.problems));
            else if (candidates[i].empty())
                append(expects_partner(port) ? pairs.findings : idle, why_unpaired(port));
            else if (request_.all_pairs)
                for (const auto& pairing : candidates[i]) pairs.plans.push_back({{pairing}});
            else
                pairs.plans.push_back({candidates[i], missing_partner(i, candidates[i].front())});
        }
        if (pairs.plans.empty() && pairs.findings.empty()) pairs.findings = idle;
        return pairs;
    }

    // The indexes of the local ports that do not work, although the peer has a partner for them.
    std::vector<size_t> dead_ports() {
        const auto candidates = all_candidates();
        std::vector<size_t> dead;
        for (size_t i = 0; i < local_.size(); ++i)
            if (const auto& port = local_[i]; !port.ignored && !port.is_usable() &&
                                              candidates[i].empty() && expects_partner(port))
                dead.push_back(i);
        return dead;
    }

  private:
    // All ports take part, so that -d gets the partner that its port would have had anyway.
    std::vector<std::vector<Pairing>> all_candidates() {
        // Every cabled port has a link-local address, so one counts only if there is nothing else.
        link_local_ = std::ranges::none_of(local_, &PortAdvert::is_usable) &&
                      std::ranges::none_of(peer_, &PortAdvert::is_usable);
        std::vector<std::vector<Pairing>> candidates;
        candidates.reserve(local_.size());
        for (size_t i = 0; i < local_.size(); ++i) candidates.push_back(candidates_for(i));
        return candidates;
    }

    Affinity affinity(const Side& local, const Side& peer) const {
        const bool near = local.address.subnet().contains(peer.address.ip());
        if (local.port.transport == Transport::infiniband)
            return near && local.port.sm_lid == peer.port.sm_lid ? Affinity::same_subnet
                                                                 : Affinity::none;
        if (near) return Affinity::same_subnet;
        return has_route_(local.address, peer.address) ? Affinity::routed : Affinity::none;
    }

    bool can_meet(const PortAdvert& local, const Address& from, const PortAdvert& peer,
                  const Address& to) const {
        const auto index = request_.tuning.gid_index;
        if (!local.can_send_from(from) || !peer.can_send_from(to) || from.type != to.type ||
            from.ip().is_ipv4() != to.ip().is_ipv4() ||
            (index && local.transport != Transport::iwarp && *index != from.gid_index))
            return false;
        if (local.transport == Transport::infiniband) return true;
        return from.ip().is_link_local() == to.ip().is_link_local() &&
               (!from.ip().is_link_local() || link_local_ || index);
    }

    std::optional<Pairing> best_addresses(const PortAdvert& local, size_t peer_index) const {
        const auto& peer = peer_[peer_index];
        const auto rank = [this](const Pairing& pairing) {
            const auto& from = pairing.local.address;
            const bool was_named =
                pairing.peer.address.ip() == dialled_ && pairing.affinity != Affinity::none;
            return std::tuple(!was_named, pairing.affinity, from.type == host::GidType::roce_v1,
                              !from.ip().is_ipv4(), from.text != pairing.peer.address.text);
        };
        std::optional<Pairing> best;
        for (const auto& from : local.addresses) {
            for (uint32_t i = 0; i < peer.addresses.size(); ++i) {
                if (!can_meet(local, from, peer, peer.addresses[i])) continue;
                Pairing pairing{
                    {local, from}, {peer, peer.addresses[i]}, static_cast<uint32_t>(peer_index), i};
                pairing.affinity = affinity(pairing.local, pairing.peer);
                if (!best || rank(pairing) < rank(*best)) best = std::move(pairing);
            }
        }
        return best;
    }

    std::vector<Pairing> candidates_for(size_t index) {
        std::vector<Pairing> found;
        for (size_t i = 0; i < peer_.size(); ++i) {
            if (!may_pair(local_[index], peer_[i])) continue;
            if (request_.loopback && peer_[i].label() != local_[index].label()) continue;
            if (auto pairing = best_addresses(local_[index], i))
                found.push_back(std::move(*pairing));
        }
        std::ranges::sort(found, {}, [&](const Pairing& pairing) {
            return std::tuple(pairing.affinity, pairing.peer.port.ignored != local_[index].ignored,
                              ordinal(peer_, pairing.peer_port) != ordinal(local_, index),
                              taken_.contains(pairing.peer_port), pairing.peer_port);
        });
        if (!found.empty() && !local_[index].ignored) taken_.insert(found.front().peer_port);
        return found;
    }

    // Whether a port that has no partner was meant to have one. A spare port is no fault.
    bool expects_partner(const PortAdvert& port) const {
        for (uint32_t i = 0; i < peer_.size(); ++i) {
            const auto& other = peer_[i];
            if (!may_pair(port, other)) continue;
            if (share_a_subnet(port, other)) return true;
            if ((port.active || !port.spare) && other.is_usable() && !taken_.contains(i))
                return true;
        }
        return false;
    }

    // A spare port, whose counterpart at the peer works and is in a subnet that we do not reach.
    bool leaves_a_rail_unreached(size_t index) const {
        for (size_t i = 0; i < peer_.size(); ++i) {
            const auto& other = peer_[i];
            const auto reaches = [&other](const PortAdvert& own) {
                return own.is_usable() &&
                       (share_a_subnet(own, other) ||
                        (own.transport == Transport::infiniband && own.sm_lid == other.sm_lid));
            };
            if (may_pair(local_[index], other) && ordinal(peer_, i) == ordinal(local_, index))
                return other.is_usable() && !taken_.contains(i) &&
                       std::ranges::none_of(local_, reaches);
        }
        return false;
    }

    Findings why_unpaired(const PortAdvert& port) const {
        if (!port.is_usable()) return port.problems;
        Findings problems;
        Strings theirs;
        for (const auto& other : peer_) {
            if (!may_pair(port, other)) continue;
            if (other.is_usable())
                theirs.push_back(list_addresses(other));
            else if (share_a_subnet(port, other))
                return at_peer(other.problems);
            else
                append(problems, at_peer(other.problems));
        }
        if (!theirs.empty()) {
            const auto index = request_.tuning.gid_index;
            return {error_finding(
                Code::no_address,
                strf("{} of a kind that the peer has: {}, and the peer's {}",
                     index ? strf("GID index {} holds no address", *index) : "there is no address",
                     list_addresses(port), join(theirs, "; ")),
                index ? "Leave out -g."
                      : "Give both ports IPv4 addresses, or both IPv6 addresses.")};
        }
        if (!problems.empty()) return problems;
        return at_peer({error_finding(Code::no_device,
                                      strf("{} is of the kind {}, and the peer has no such port",
                                           port.label(), name_of(port.transport)),
                                      "rdmactl status")});
    }

    Findings missing_partner(size_t index, const Pairing& best) const {
        const auto& port = local_[index];
        const bool near = share_a_subnet(port, best.peer.port);
        if (near && ordinal(peer_, best.peer_port) == ordinal(local_, index)) return {};
        for (const auto& other : peer_)
            if (!other.is_usable() && share_a_subnet(port, other)) return at_peer(other.problems);
        const auto of_its_kind = [&port](const PortAdvert& other) { return may_pair(port, other); };
        const auto ours = std::ranges::count_if(local_, of_its_kind);
        const auto theirs = std::ranges::count_if(peer_, of_its_kind);
        if (!near && theirs < ours)
            return at_peer({error_finding(Code::no_device,
                                          strf("the peer has no port that {} can reach: it has {} "
                                               "of that kind, and this host has {}",
                                               port.label(), count_of(theirs, "port"), ours),
                                          "rdmactl status")});
        for (size_t i = 0; i < peer_.size() && !near; ++i)
            if (may_pair(port, peer_[i]) && ordinal(peer_, i) == ordinal(local_, index))
                return at_peer(peer_[i].problems);
        return {};
    }

    const std::vector<PortAdvert>& local_;
    const std::vector<PortAdvert>& peer_;
    const api::ProbeRequest& request_;
    const HasRoute& has_route_;
    const host::Ip dialled_;
    bool link_local_ = false;
    std::set<uint32_t> taken_;
};

// Where rails share a subnet, all our ports reach the peer through its working one, which hides
// its dead ones. To find those, this matches the ports as if the peer were the caller. With -d or
// -i only the chosen rails count.
Findings dead_ports_of_peer(const std::vector<PortAdvert>& local,
                            const std::vector<PortAdvert>& peer, const Strings& chosen,
                            const api::ProbeRequest& request, const HasRoute& has_route) {
    if (request.loopback || std::ranges::all_of(peer, &PortAdvert::is_usable)) return {};
    const bool whole_host = request.tuning.device.empty() && !request.tuning.ib_port;
    const auto is_on_a_chosen_rail = [&](size_t theirs) {
        for (size_t ours = 0; ours < local.size(); ++ours)
            if (contains(chosen, local[ours].label()) && may_pair(local[ours], peer[theirs]) &&
                ordinal(local, ours) == ordinal(peer, theirs))
                return true;
        return false;
    };
    const HasRoute route_back = [&has_route](const Address& theirs, const Address& ours) {
        return has_route(ours, theirs);
    };
    const api::ProbeRequest plain;
    Findings problems;
    for (const size_t dead : PortMatcher(peer, local, plain, route_back, {}).dead_ports())
        if (whole_host || is_on_a_chosen_rail(dead)) append(problems, at_peer(peer[dead].problems));
    return problems;
}

std::string list_pkeys(const PortAdvert& port) {
    Strings texts;
    for (const uint16_t pkey : port.pkeys)
        if ((pkey & partition_bits) != 0) texts.push_back(strf("{:#06x}", pkey));
    return strf("{} has {}", port.label(), texts.empty() ? "none" : join(texts));
}

}  // namespace

PortPairing pair_ports(const std::vector<PortAdvert>& local, const std::vector<PortAdvert>& peer,
                       const Strings& chosen, const api::ProbeRequest& request,
                       const HasRoute& has_route, const host::Ip& dialled) {
    auto pairs = PortMatcher(local, peer, request, has_route, dialled).match(chosen);
    pairs.dead_at_peer = dead_ports_of_peer(local, peer, chosen, request, has_route);
    return pairs;
}

Result<PkeyIndexes> common_partition(const PortAdvert& local, const PortAdvert& peer,
                                     std::optional<int> wanted) {
    if (local.transport != Transport::infiniband && !wanted) return PkeyIndexes{};
    for (size_t i = 0; i < local.pkeys.size(); ++i) {
        const int partition = local.pkeys[i] & partition_bits;
        if (partition == 0 || partition != (wanted.value_or(partition) & partition_bits)) continue;
        for (size_t j = 0; j < peer.pkeys.size(); ++j)
            if ((peer.pkeys[j] & partition_bits) == partition &&
                (local.pkeys[i] | peer.pkeys[j]) > partition_bits)
                return PkeyIndexes{static_cast<uint16_t>(i), static_cast<uint16_t>(j)};
    }
    if (!wanted && !local.addresses.empty() && !peer.addresses.empty() &&
        local.addresses[0].text == peer.addresses[0].text)
        return fail(Code::pkey_mismatch,
                    strf("a limited member cannot reach itself, and {}", list_pkeys(local)),
                    "Probe a host that is a full member of one of these partitions.");
    return fail(Code::pkey_mismatch,
                strf("the ports do not share {} with at least one as a full member: {}, and the "
                     "peer's {}",
                     wanted ? strf("partition {:#06x}", *wanted) : "any partition",
                     list_pkeys(local), list_pkeys(peer)),
                local.transport == Transport::infiniband
                    ? "Put both ports in one partition, in the subnet manager's partitions.conf."
                    : "Leave out --pkey: only InfiniBand has partitions.");
}

}  // namespace rdmactl::probe
