#include "mad/fabric.hpp"

#include <algorithm>

#include "config/partitions.hpp"
#include "mad/fields.hpp"
#include "mad/neighbour.hpp"
#include "mad/readings.hpp"

namespace rdmactl::mad {
namespace {

// From the InfiniBand specification, volume 1, chapter 14.
constexpr std::array sm_states{SmState::inactive, SmState::discovering, SmState::standby,
                               SmState::master};
constexpr uint32_t sm_state_master = 3;
constexpr uint32_t sminfo_handover = 1;
constexpr uint32_t sminfo_discover = 5;

constexpr Duration handover_limit = 15s;

Result<config::OpensmConf> site_conf(const Root& root, const host::Port& port) {
    return config::OpensmConf::load(root, config::Config::load(root), port.guid);
}

// To stay quick, it checks only this port and the master's. `sm status` checks every port.
bool standby_differs(Agent& agent, const SubnetView& view, const Root& root,
                     const host::Port& port) {
    if (!view.local.active || !view.master || !view.local_manager ||
        view.local_manager->state != SmState::standby)
        return false;
    const auto file = site_conf(root, port).and_then([&root](const auto& site) {
        return config::load_partitions(root, site);
    });
    if (!file) return false;
    // SELF may be either port.
    const auto differs = [&](const std::string& guid, int lid) {
        const auto table = read_pkeys_at(agent, lid);
        if (!table) return false;
        const auto pkeys = config::effective_pkeys(*table);
        const auto number = host::parse_guid(guid).value_or(0);
        return pkeys != file->pkeys_of(number, true) && pkeys != file->pkeys_of(number, false);
    };
    return differs(port.guid, 0) || differs(view.master->guid, view.local.sm_lid);
}

void name_fdr10(Agent& agent, LinkMode& active) {
    const auto node = agent.ask({IB_ATTR_NODE_INFO}).value_or(Payload{});
    const auto query = fdr10_query(field(node, IB_NODE_DEVID_F), {},
                                   static_cast<int>(field(node, IB_NODE_LOCAL_PORT_F)));
    LinkModes enabled;
    if (const auto answer = query ? agent.ask(*query) : std::nullopt)
        apply_fdr10(*answer, active, enabled);
}

}  // namespace

const Manager* SubnetMap::master() const {
    const bool found = !peers.empty() && peers[0].manager.state == SmState::master;
    return found ? &peers[0].manager : nullptr;
}

std::vector<Manager> SubnetMap::managers() const {
    std::vector<Manager> managers;
    managers.reserve(peers.size());
    for (const auto& peer : peers) managers.push_back(peer.manager);
    return managers;
}

const Peer* SubnetMap::stranded_heir() const {
    const auto is_idle = [](const Peer& peer) {
        return peer.manager.state == SmState::standby || peer.manager.state == SmState::inactive;
    };
    // What does not answer may be a master that is busy.
    if (!complete || !all_managers_answered || !std::ranges::all_of(peers, is_idle)) return nullptr;
    return !peers.empty() && peers[0].manager.state == SmState::standby ? peers.data() : nullptr;
}

Result<Fabric> Fabric::open(const Root& root, const host::Port& port, Deadline deadline) {
    // A fabric with default keys can be asked even when the site's file cannot be read.
    const auto files = root.with_full_access();
    const auto site = site_conf(files, port).value_or(config::OpensmConf{});
    auto agent =
        TRY(Agent::open(root, port, config::management_keys(files, site, port.guid), deadline));
    return Fabric(std::move(agent), port.label(), site.sm_key());
}

Result<Payload> Fabric::local_port_info() {
    if (const auto info = agent_.ask({IB_ATTR_PORT_INFO})) return *info;
    return fail(Code::timeout, strf("{} does not answer management packets", label_),
                "If the fabric has an M_Key, set m_key in the file that SM_CONFIG names.");
}

Result<LocalPort> Fabric::local_port() {
    const auto info = TRY(local_port_info());
    return LocalPort{.has_link = has_link(info),
                     .active = is_active(info),
                     .has_manager = has_manager(info),
                     .lid = static_cast<int>(field(info, IB_PORT_LID_F)),
                     .sm_lid = static_cast<int>(field(info, IB_PORT_SMLID_F)),
                     .mtu = 128 << field(info, IB_PORT_NEIGHBOR_MTU_F),
                     .best_gbps = LinkEnd{info, info}.supported().best().gbps()};
}

Result<> Fabric::enable_local_port() {
    constexpr uint32_t polling = 2;
    auto info = TRY(local_port_info());
    // In these fields, 0 asks for no change.
    for (const auto name : {IB_PORT_STATE_F, IB_PORT_LINK_DOWN_DEF_F, IB_PORT_LINK_WIDTH_ENABLED_F,
                            IB_PORT_LINK_SPEED_ENABLED_F, IB_PORT_LINK_SPEED_EXT_ENABLED_F,
                            IB_PORT_OPER_VLS_F, IB_PORT_CLIENT_REREG_F})
        mad_set_field(info.data(), 0, name, 0);
    mad_set_field(info.data(), 0, IB_PORT_PHYS_STATE_F, polling);
    if (agent_.ask({IB_ATTR_PORT_INFO, {}, field(info, IB_PORT_LOCAL_PORT_F), 0, info})) return {};
    return fail(Code::refused, strf("{} did not take the change", label_),
                "If the fabric has an M_Key, set m_key in the file that SM_CONFIG names.");
}

std::optional<Manager> Fabric::manager_at(const Route& route, int lid) {
    const auto answers = agent_.ask_all({{IB_ATTR_SMINFO, route, 0, lid},
                                         {IB_ATTR_PORT_INFO, route, 0, lid},
                                         {IB_ATTR_NODE_DESC, route, 0, lid}});
    if (!answers[0]) return std::nullopt;
    const auto state = field(*answers[0], IB_SMINFO_STATE_F);
    return Manager{.guid = guid_field(*answers[0], IB_SMINFO_GUID_F),
                   .lid = static_cast<int>(field(answers[1].value_or(Payload{}), IB_PORT_LID_F)),
                   .priority = static_cast<int>(field(*answers[0], IB_SMINFO_PRIO_F)),
                   .state = state < sm_states.size() ? sm_states[state] : SmState::inactive,
                   .node = description_in(answers[2].value_or(Payload{})),
                   .key = mad_get_field64(Payload(*answers[0]).data(), 0, IB_SMINFO_KEY_F)};
}

std::optional<Manager> Fabric::manager_by_route_to(int lid) {
    const auto info = local_port_info();
    const auto neighbour = info ? ask_neighbour(agent_, *info) : std::nullopt;
    if (!neighbour) return std::nullopt;
    const auto route =
        neighbour->is_switch ? route_to_lid(agent_, *neighbour, lid) : neighbour->route;
    const auto there = route ? agent_.ask({IB_ATTR_PORT_INFO, *route}) : std::nullopt;
    return there && has_manager(*there) ? manager_at(*route) : std::nullopt;
}

std::optional<Manager> Fabric::master() {
    const auto port = local_port();
    if (!port || !port->has_link || port->sm_lid == 0) return std::nullopt;
    auto manager = manager_at({}, port->last_swept_from_here() ? 0 : port->sm_lid);
    // An XDR fabric need not carry these packets by LID.
    if (!manager && !port->last_swept_from_here()) manager = manager_by_route_to(port->sm_lid);
    if (manager && manager->state != SmState::master) manager.reset();
    return manager;
}

void Fabric::ask_neighbour_about(SubnetView& view) {
    const auto info = agent_.ask({IB_ATTR_PORT_INFO});
    if (!info || !has_link(*info)) return;
    const LinkEnd local{*info, *info};
    if (view.local.active && !link_between(local, local).is_slow()) return;
    const auto neighbour = ask_neighbour(agent_, *info);
    view.neighbour_is_silent = !neighbour;
    if (!neighbour) return;
    view.link = link_between(local, neighbour->end);
    if (view.link->active.speed == Speed::qdr) name_fdr10(agent_, view.link->active);
    if (view.local.active) return;
    view.awaited = view.local_manager;
    if (const auto route = view.awaited ? std::nullopt : route_to_manager(agent_, *neighbour))
        view.awaited = manager_at(*route);
    if (view.awaited && view.awaited->state == SmState::inactive) view.awaited.reset();
}

Result<SubnetView> Fabric::view() {
    SubnetView view{TRY(local_port())};
    // opensm ignores SMInfo for a moment after it has claimed the port.
    for (int tries = 0; tries < 2 && view.local.has_manager && !view.local_manager; ++tries) {
        view.local_manager = local_manager();
        if (!view.local_manager) view.local = TRY(local_port());
    }
    ask_neighbour_about(view);
    if (view.awaited && view.awaited->state == SmState::master)
        view.master = view.awaited;
    else if (!view.local.last_swept_from_here())
        view.master = master();
    else if (view.local_manager && view.local_manager->state == SmState::master)
        view.master = view.local_manager;
    if (view.master || !agent_.deadline().passed()) return view;
    return fail(Code::timeout, strf("there was no time to ask the subnet of {}", label_));
}

std::vector<host::Port> read_ports_with_access(const Root& root) {
    auto ports = host::read_ports(root);
    // With one port there is no choice to make.
    if (std::ranges::count(ports, host::Transport::infiniband, &host::Port::transport) < 2)
        return ports;
    for (auto& port : ports) {
        if (port.transport != host::Transport::infiniband ||
            port.smp_access != host::SmpAccess::allowed)
            continue;
        if (const auto fabric = Fabric::open(root, port, Deadline(0ms));
            !fabric && fabric.error().code == Code::unsupported)
            port.smp_access = host::SmpAccess::refused;
    }
    return ports;
}

Result<SubnetView> view_subnet(const Root& root, const host::Port& port, Deadline deadline) {
    auto fabric = TRY(Fabric::open(root, port, deadline));
    auto view = TRY(fabric.view());
    view.standby_differs = standby_differs(fabric.agent(), view, root.with_full_access(), port);
    return view;
}

SubnetMap Fabric::discover(Duration limit) {
    const auto whole = agent_.deadline();
    agent_.set_deadline(whole.within(limit));
    auto topology = walk(agent_, Names::skip);
    agent_.set_deadline(whole);

    SubnetMap map{.peers = managers_in(topology), .complete = topology.complete};
    size_t announced = 0;
    for (const auto id : topology.end_ports()) {
        map.ports.insert(topology.port(id).guid);
        announced += topology.port(id).has_manager ? 1 : 0;
    }
    map.all_managers_answered = map.peers.size() == announced;
    map.topology = std::move(topology);
    return map;
}

std::vector<Peer> Fabric::managers_in(const Topology& topology) {
    std::vector<Peer> peers;
    for (const auto id : topology.end_ports())
        if (const auto& port = topology.port(id); port.has_manager)
            if (auto manager = manager_at(port.route))
                peers.push_back({std::move(*manager), port.route});
    std::ranges::sort(peers, precedes, &Peer::manager);
    return peers;
}

bool Fabric::command(const Manager& from, const Peer& to, uint32_t modifier) {
    Payload info{};
    mad_set_field64(info.data(), 0, IB_SMINFO_GUID_F, host::parse_guid(from.guid).value_or(0));
    mad_set_field64(info.data(), 0, IB_SMINFO_KEY_F, from.key != 0 ? from.key : sm_key_);
    mad_set_field(info.data(), 0, IB_SMINFO_PRIO_F, from.priority);
    mad_set_field(info.data(), 0, IB_SMINFO_STATE_F, sm_state_master);
    return agent_.ask({IB_ATTR_SMINFO, to.route, modifier, 0, info}).has_value();
}

std::optional<Manager> Fabric::hand_over(const Manager& from, const std::vector<Peer>& heirs) {
    const auto deadline = agent_.deadline().within(handover_limit);
    // HANDOVER makes a standby the master at once, whatever its priority. One that is still
    // discovering ignores it, and may yet settle down to watch the master that has gone.
    bool any_left = true;
    const auto takes_over = [&](const Peer& heir) {
        const auto now = manager_at(heir.route);
        if (!now) return false;
        any_left = true;
        return now->state == SmState::master ||
               (now->state == SmState::standby && command(from, heir, sminfo_handover));
    };
    auto chosen = heirs.end();
    wait_until(deadline, [&] {
        any_left = false;
        chosen = std::ranges::find_if(heirs, takes_over);
        return chosen != heirs.end() || !any_left;
    });
    if (!any_left) return std::nullopt;

    // The others must find the new master to watch it, but not slow down its first sweep.
    wait_until(deadline, [&] { return master().has_value(); }, 100ms);
    for (auto heir = heirs.begin(); heir != heirs.end(); ++heir)
        if (heir != chosen) command(from, *heir, sminfo_discover);
    return chosen == heirs.end() ? std::nullopt : std::optional(chosen->manager);
}

void Fabric::wake_if_stranded(const std::string& guid, Duration limit) {
    const auto map = discover(limit);
    const auto* const heir = map.stranded_heir();
    if (heir == nullptr || heir->manager.guid != guid) return;
    // Unlike HANDOVER, this leaves the decision to opensm's own election.
    command(heir->manager, *heir, sminfo_discover);
}

}  // namespace rdmactl::mad
